//! What makes a cluster call the operator's webhooks, and trust them.

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::Install;
use crate::client::invalid;
use crate::webhook::{Destination, Registration, SelfManaged};
use crate::{Result, panic};

const INJECT_CA: &str = "cert-manager.io/inject-ca-from";
pub(super) const PORT: u16 = 9443;

pub(super) struct Webhooks {
    pub(super) registration: Registration,
    pub(super) arguments: Vec<String>,
    /// For self-managed certificates: in the cluster, and in the operator's namespace.
    pub(super) rights: (Vec<PolicyRule>, Vec<PolicyRule>),
    /// The Secret that cert-manager fills, if it does.
    pub(super) mounted_secret: Option<String>,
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
        let service = in_code.and_then(|settings| settings.service.clone());
        let service = service.unwrap_or_else(|| format!("{name}-webhook"));
        let destination = Destination::service(install.namespace, &service);
        let mut registration = panic::contain(|| server.registration(&destination))
            .map_err(|problem| invalid(format!("the CRD of a conversion: {problem}")))??;

        let mut arguments = vec!["--enable-webhooks".to_owned(), format!("--webhook-port={PORT}")];
        let (mut rights, mut mounted_secret) = Default::default();
        if install.options.cert_manager {
            let certificate = format!("{}/{service}", install.namespace);
            let Registration { mutating, validating, definitions } = &mut registration;
            let annotations = (mutating.iter_mut().map(ResourceExt::annotations_mut))
                .chain(validating.iter_mut().map(ResourceExt::annotations_mut))
                .chain(definitions.iter_mut().map(ResourceExt::annotations_mut));
            annotations.for_each(|all| _ = all.insert(INJECT_CA.to_owned(), certificate.clone()));
            // Not the Secret of self-managed certificates, so that either can follow the other.
            mounted_secret = Some(format!("{name}-webhook-tls"));
        } else if let Some(settings) = in_code {
            rights = server.rights_with(settings);
        } else {
            let secret = format!("{name}-webhook-cert");
            arguments.push(format!("--webhook-cert-secret={secret}"));
            rights = server.rights_with(&SelfManaged::in_secret(secret));
        }
        Ok(Some(Self { registration, arguments, rights, mounted_secret, service }))
    }

    pub(super) fn objects(&self, install: &Install<'_>) -> Vec<Value> {
        let mut objects = vec![install.service(&self.service, "webhook", 443)];
        if let Some(secret) = &self.mounted_secret {
            let issuer = json!({"spec": {"selfSigned": {}}});
            let certificate = json!({"spec": {
                "secretName": secret,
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
            webhooks.for_each(|webhook| confine(install, webhook));
            objects.push(install.labelled(configuration));
        }
        objects
    }
}

/// Keeps a webhook to the operator's reach, and off the objects that the operator needs to start:
/// it could never admit its own first Pod.
fn confine(install: &Install<'_>, webhook: &mut Value) {
    let rules = webhook["rules"].as_array().into_iter().flatten();
    let mut groups = rules.flat_map(|rule| rule["apiGroups"].as_array()).flatten();
    let is_built_in = |group: &str| !group.contains('.') || group.ends_with(".k8s.io");
    let sees_built_in = groups.any(|group| group.as_str().is_some_and(is_built_in));

    let mut require = |selector: &str, key: &str, operator: &str, value: &str| {
        let expressions = &mut webhook[selector]["matchExpressions"];
        let mut all = expressions.as_array().cloned().unwrap_or_default();
        all.push(json!({"key": key, "operator": operator, "values": [value]}));
        *expressions = all.into();
    };
    let namespace = "kubernetes.io/metadata.name";
    if install.options.namespaced {
        require("namespaceSelector", namespace, "In", install.namespace);
        if sees_built_in {
            require("objectSelector", "app.kubernetes.io/name", "NotIn", install.name);
        }
    } else if sees_built_in {
        require("namespaceSelector", namespace, "NotIn", install.namespace);
    }
}
