//! What makes a cluster call the operator's webhooks, and trust them.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::Install;
use crate::error::invalid;
use crate::webhook::{CertificateRights, Destination, Registration, SelfManaged};
use crate::{Result, panic};

const INJECT_CA: &str = "cert-manager.io/inject-ca-from";
pub(super) const PORT: u16 = 9443;

pub(super) struct Webhooks {
    pub(super) registration: Registration,
    pub(super) arguments: Vec<String>,
    pub(super) rights: CertificateRights,
    /// Where the certificate is kept.
    pub(super) secret: String,
    service: String,
}

impl Webhooks {
    /// `None` if the operator serves none.
    pub(super) fn of(install: &Install<'_>) -> Result<Option<Self>> {
        let (server, name) = (&install.operator.webhooks, install.name);
        if server.is_empty() {
            return Ok(None);
        }
        let in_code = server.self_managed().filter(|_| !install.options.cert_manager);
        let by_flag = SelfManaged::in_secret(format!("{name}-webhook-cert"));
        let settings = in_code.unwrap_or(&by_flag);
        let service = settings.service_of(name);
        let destination = Destination::service(install.namespace, &service);
        let mut registration = panic::contain(|| server.registration(&destination))
            .map_err(|problem| invalid(format!("the CRD of a conversion: {problem}")))??;
        let admits = !(registration.mutating.is_empty() && registration.validating.is_empty());
        if admits && !settings.configurations_of(name).iter().any(|other| other == name) {
            return Err(invalid(format!(
                "the webhook configurations are called {name}, and the operator writes its CA \
                 only into others; add `.configuration({name:?})` to its `SelfManaged`"
            )));
        }

        let mut arguments = vec!["--enable-webhooks".to_owned(), format!("--webhook-port={PORT}")];
        let (secret, rights) = if install.options.cert_manager {
            let certificate = format!("{}/{service}", install.namespace);
            let Registration { mutating, validating, definitions } = &mut registration;
            let annotations = (mutating.iter_mut().map(ResourceExt::annotations_mut))
                .chain(validating.iter_mut().map(ResourceExt::annotations_mut))
                .chain(definitions.iter_mut().map(ResourceExt::annotations_mut));
            annotations.for_each(|all| _ = all.insert(INJECT_CA.to_owned(), certificate.clone()));
            // Not the Secret of self-managed certificates, so that either can follow the other.
            (format!("{name}-webhook-tls"), Default::default())
        } else {
            let secret = &settings.secret;
            arguments.extend(in_code.is_none().then(|| format!("--webhook-cert-secret={secret}")));
            (secret.clone(), server.rights_with(settings))
        };
        Ok(Some(Self { registration, arguments, rights, secret, service }))
    }

    pub(super) fn objects(&self, install: &Install<'_>) -> Vec<Value> {
        let mut objects = vec![install.service(&self.service, "webhook", 443)];
        if install.options.cert_manager {
            let issuer = json!({"spec": {"selfSigned": {}}});
            let certificate = json!({"spec": {
                "secretName": self.secret,
                "dnsNames": [format!("{}.{}.svc", self.service, install.namespace)],
                "issuerRef": {"kind": "Issuer", "name": self.service},
            }});
            for (kind, content) in [("Issuer", issuer), ("Certificate", certificate)] {
                objects.push(install.object("cert-manager.io/v1", kind, &self.service, content));
            }
        }
        let mutating = self.registration.mutating.iter().map(|it| json!(it));
        for mut configuration in
            mutating.chain(self.registration.validating.iter().map(|it| json!(it)))
        {
            let webhooks = configuration["webhooks"].as_array_mut().into_iter().flatten();
            webhooks.for_each(|webhook| self.confine(install, webhook));
            objects.push(install.labelled(configuration));
        }
        objects
    }

    /// Keeps a webhook to the operator's reach, and off the objects that the operator needs to
    /// start: it could never admit its own first Pod, or its own certificate.
    fn confine(&self, install: &Install<'_>, webhook: &mut Value) {
        let rules = webhook["rules"].as_array().into_iter().flatten();
        let mut groups = rules.flat_map(|rule| rule["apiGroups"].as_array()).flatten();
        let is_built_in = |group: &str| !group.contains('.') || group.ends_with(".k8s.io");
        let sees_built_in = groups.any(|group| group.as_str().is_some_and(is_built_in));
        let namespaced = install.options.namespaced;
        if namespaced || sees_built_in {
            let requirement = json!({
                "key": "kubernetes.io/metadata.name",
                "operator": if namespaced { "In" } else { "NotIn" },
                "values": [install.namespace],
            });
            push(&mut webhook["namespaceSelector"]["matchExpressions"], requirement);
        }
        if namespaced && sees_built_in {
            let expression = format!("!({})", is_own_object(install.name, &self.secret));
            let condition = json!({"name": "not-the-operator-itself", "expression": expression});
            push(&mut webhook["matchConditions"], condition);
        }
    }
}

/// CEL for the certificate's Secret, and for what runs under the operator's service account. A
/// label would let anyone opt out; whoever runs a Pod as the operator has its rights already.
fn is_own_object(account: &str, secret: &str) -> String {
    let is = |group: &str, resources: &str| {
        format!("request.resource.group == '{group}' && request.resource.resource in [{resources}]")
    };
    let runs = |spec: &str| {
        format!("object != null && object{spec}.?serviceAccountName.orValue('') == '{account}'")
    };
    let cases = [
        format!(
            "{} && has(request.name) && request.name == {}",
            is("", "'secrets'"),
            json!(secret)
        ),
        format!("{} && {}", is("", "'pods'"), runs(".?spec")),
        format!(
            "{} && {}",
            is("apps", "'deployments', 'replicasets'"),
            runs(".?spec.?template.?spec")
        ),
    ];
    cases.join(" || ")
}

fn push(list: &mut Value, item: Value) {
    let mut all = list.as_array().cloned().unwrap_or_default();
    all.push(item);
    *list = all.into();
}
