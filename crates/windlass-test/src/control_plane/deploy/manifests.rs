//! What an operator prints as its manifests, and how that gets into a control plane.

use std::path::Path;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass::webhook::{Destination, Registration};
use windlass::{Client, DeleteOptions, Ignore, Object};

use crate::control_plane::accounts::post;
use crate::control_plane::{Patience, crds};
use crate::error::{Doing, Error, Result};
use crate::{ControlPlane, User, files};

/// Groups of other projects, which a bare control plane does not serve.
const ADD_ONS: [&str; 2] = ["cert-manager.io", "monitoring.coreos.com"];

pub(super) struct Manifests(Vec<Value>);

impl Manifests {
    pub(super) async fn of(binary: &Path, own: &[String], flags: &[String]) -> Result<Self> {
        let what = format!("run {} manifests", binary.display());
        let mut command = tokio::process::Command::new(binary);
        command.args(own).arg("manifests").args(flags).kill_on_drop(true);
        let output = command.output().await.doing(&what)?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).trim()).doing(&what);
        }
        files::parse(&output.stdout[..]).doing(&what).map(Self)
    }

    /// The Deployment's namespace, its service account, and its arguments as a kubelet passes them.
    pub(super) fn workload(&self) -> Result<(String, String, Vec<String>)> {
        let deployment = self.of_kind("Deployment").next();
        let deployment =
            deployment.ok_or_else(|| Error::new("the manifests hold no Deployment"))?;
        let (namespace, pod) =
            (text(&deployment["metadata"]["namespace"]), &deployment["spec"]["template"]["spec"]);
        let arguments = items(&pod["containers"][0]["args"]).map(|argument| {
            let pieces = text(argument).split("$$");
            Vec::from_iter(pieces.map(|piece| piece.replace("$(POD_NAMESPACE)", namespace)))
                .join("$")
        });
        Ok((namespace.to_owned(), text(&pod["serviceAccountName"]).to_owned(), arguments.collect()))
    }

    /// Applies everything but the webhook configurations, which it returns, pointed `to` the operator.
    pub(super) async fn install(
        &self,
        plane: &ControlPlane,
        to: &Destination,
    ) -> Result<Registration> {
        let mut registration = Registration::default();
        (registration.mutating, registration.validating) = (self.typed()?, self.typed()?);
        registration.definitions = self.typed()?;
        registration.redirect(to);

        // Those of an earlier run point at a port that has closed.
        let (client, name) = (Client::new(plane.config()), self.workload()?.1);
        let mutating =
            client.delete_by_key::<MutatingWebhookConfiguration>(&*name, DeleteOptions::new());
        mutating.await.ignore_not_found().doing("remove earlier webhooks")?;
        let validating =
            client.delete_by_key::<ValidatingWebhookConfiguration>(&*name, DeleteOptions::new());
        validating.await.ignore_not_found().doing("remove earlier webhooks")?;

        // A refusal is an error here, where the installation of the registration would panic.
        if crds::install(&plane.kube_client(), &registration.definitions).await? {
            plane.notice_new_kinds().await?;
        }
        for object in &self.0 {
            let kind = text(&object["kind"]);
            if !kind.ends_with("WebhookConfiguration") && kind != "CustomResourceDefinition" {
                apply(plane, object).await?;
            }
        }
        Ok(registration)
    }

    /// The authorizer learns of roles and bindings through watches.
    pub(super) async fn wait_for_rights(&self, account: &User) -> Result<()> {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let patience = Patience::new("the authorizer to see the operator's roles");
        for role in self.of_kind("ClusterRole").chain(self.of_kind("Role")) {
            for rule in items(&role["rules"]).filter(|rule| rule["resources"].is_array()) {
                let resource = text(&rule["resources"][0]);
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                let question = json!({"spec": {"resourceAttributes": {
                    "namespace": role["metadata"]["namespace"],
                    "group": rule["apiGroups"][0],
                    "resource": resource,
                    "subresource": subresource,
                    "name": rule["resourceNames"][0],
                    "verb": rule["verbs"][0],
                }}});
                while post(account, path, &question).await?["status"]["allowed"] != true {
                    patience.pause().await?;
                }
            }
        }
        Ok(())
    }

    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    fn typed<K: k8s_openapi::Resource + DeserializeOwned>(&self) -> Result<Vec<K>> {
        self.of_kind(K::KIND).map(|object| K::deserialize(object).doing(K::KIND)).collect()
    }
}

async fn apply(plane: &ControlPlane, object: &Value) -> Result<()> {
    let (api_version, metadata) = (text(&object["apiVersion"]), &object["metadata"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if ADD_ONS.contains(&group) {
        return Ok(());
    }
    let resource =
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text(&object["kind"])));
    let api: Api<DynamicObject> = match metadata["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(plane.kube_client(), namespace, &resource),
        None => Api::all_with(plane.kube_client(), &resource),
    };
    let (name, options) = (text(&metadata["name"]), PatchParams::apply("windlass-test"));
    let applied =
        api.patch(name, &options.force().validation_strict(), &Patch::Apply(object)).await;
    applied.map(drop).doing(format_args!("apply {} {name}", resource.kind))
}

/// Fills in the CA that the operator has written to its webhooks. False while any of them lacks it.
pub(super) async fn read_trust(
    plane: &ControlPlane,
    registration: &mut Registration,
) -> Result<bool> {
    async fn stored<K: Object>(client: &Client, object: &K) -> Result<Value> {
        let stored = client.get::<K>(object.name_any()).await.doing("read the webhooks back")?;
        Ok(json!(stored))
    }
    let (client, mut configs) = (Client::new(plane.config()), Vec::new());
    let clients =
        |all: Value| Vec::from_iter(items(&all["webhooks"]).map(|it| it["clientConfig"].clone()));
    // The first webhook of each is the kit's own probe.
    for object in &registration.mutating {
        configs.extend(clients(stored(&client, object).await?).pop());
    }
    for object in &registration.validating {
        configs.extend(clients(stored(&client, object).await?).pop());
    }
    for object in &registration.definitions {
        let mut definition = stored(&client, object).await?;
        configs.extend(
            definition.pointer_mut("/spec/conversion/webhook/clientConfig").map(Value::take),
        );
    }
    if configs.iter().any(|config| config["caBundle"].is_null()) {
        return Ok(false);
    }
    if let Some(config) = configs.pop() {
        let url: http::Uri = text(&config["url"]).parse().doing("read a webhook's URL")?;
        let bundle: k8s_openapi::ByteString =
            serde_json::from_value(config["caBundle"].clone()).doing("read a CA")?;
        let authority = url.authority().map_or("", |authority| authority.as_str());
        registration
            .redirect(&Destination::url(&format!("https://{authority}")).ca_bundle(bundle.0));
    }
    Ok(true)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
