//! Points a control plane's webhooks at a server on loopback.

use std::fmt;
use std::path::Path;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use windlass::Object;
use windlass::webhook::{Conversion, Destination, Registration, Server, ServerConfig};

use crate::error::{Doing, Error, OrFail, Result};
use crate::port::Port;
use crate::{ControlPlane, eventually, files};

const PROBE_LABEL: &str = "windlass.test/probe";

/// A loopback port and a certificate for a webhook server, and the means to have a control plane
/// call it.
///
/// ```no_run
/// # use windlass::prelude::*;
/// # use windlass_test::ControlPlane;
/// # fn add_webhooks(_: &Manager) -> windlass::Result<()> { Ok(()) }
/// # async fn example() -> windlass::Result<()> {
/// let plane = ControlPlane::shared().await;
/// let namespace = plane.namespace().await;
/// let local = plane.local_webhooks().only_in(&namespace);
///
/// let manager = Manager::builder("policy").config(plane.config()).webhooks(local.config()).build()?;
/// add_webhooks(&manager)?;
/// let server = manager.webhook_server().clone();
/// tokio::spawn(async move { manager.run().await });
/// local.install(&server).await;
/// server.ready().await;
/// # Ok(())
/// # }
/// ```
pub struct LocalWebhooks<'a> {
    plane: &'a ControlPlane,
    port: Port,
    folder: TempDir,
    namespace: Option<String>,
}

impl ControlPlane {
    /// Reserves a port for a webhook server, with a certificate that this control plane signed.
    ///
    /// # Panics
    ///
    /// If the certificate cannot be written.
    pub fn local_webhooks(&self) -> LocalWebhooks<'_> {
        let folder = tempfile::tempdir().doing("make a folder for a certificate").or_fail();
        let pair = self.authority().server().or_fail();
        for (name, pem) in [("tls.crt", pair.certificate), ("tls.key", pair.key)] {
            std::fs::write(folder.path().join(name), pem).doing("write a certificate").or_fail();
        }
        LocalWebhooks { plane: self, port: Port::reserve().or_fail(), folder, namespace: None }
    }
}

impl LocalWebhooks<'_> {
    /// Has the admission webhooks see only one namespace, so that tests can share a control plane.
    /// Conversions, and cluster-scoped kinds, cannot be confined.
    #[must_use]
    pub fn only_in(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// The settings for a server in this process. It has no shutdown delay.
    pub fn config(&self) -> ServerConfig {
        let config = ServerConfig::new().address(self.port.address().to_string());
        config.cert_dir(self.cert_dir()).shutdown_delay(std::time::Duration::ZERO)
    }

    /// The same settings, as flags for an operator's binary.
    pub fn flags(&self) -> Vec<String> {
        vec![
            format!("--webhook-host={}", self.port.address().ip()),
            format!("--webhook-port={}", self.port.address().port()),
            format!("--webhook-cert-path={}", self.cert_dir().display()),
            "--webhook-shutdown-delay=0s".to_owned(),
        ]
    }

    /// The folder with `tls.crt` and `tls.key`.
    pub fn cert_dir(&self) -> &Path {
        self.folder.path()
    }

    /// Where the server is to listen.
    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    /// The server's URL, such as `https://127.0.0.1:20443`.
    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// The PEM of the CA that signed the certificate.
    pub fn ca(&self) -> &str {
        &self.plane.authority().root.certificate
    }

    /// Installs the webhook configurations and converted CRDs of what has been added to `server`,
    /// and waits until the API server acts on them. The server need not be running yet.
    ///
    /// # Panics
    ///
    /// If the API server refuses them.
    pub async fn install(&self, server: &Server) {
        let registration = server.registration(&self.destination()).doing("describe the webhooks");
        self.install_registration(registration.or_fail()).await;
    }

    /// Like [`install`](Self::install), for the webhook configurations and CRDs in a YAML file or
    /// folder. Each webhook is pointed at the local server, and keeps its path.
    ///
    /// # Panics
    ///
    /// If `path` holds none, or the API server refuses them.
    pub async fn install_from(&self, path: impl AsRef<Path>) {
        let mut registration = read_registration(path.as_ref()).or_fail();
        registration.redirect(&self.destination());
        self.install_registration(registration).await;
    }

    /// Like [`install`](Self::install), for objects that are to be installed as they are.
    pub async fn install_registration(&self, registration: Registration) {
        for definition in registration.definitions {
            self.plane.install_definition(definition).await;
        }
        // Validators first: a defaulter that is not up yet could refuse their probe.
        for configuration in &registration.validating {
            let resource = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
            self.activate(&resource, json!(configuration)).await.or_fail();
        }
        for configuration in &registration.mutating {
            let resource = ApiResource::erase::<MutatingWebhookConfiguration>(&());
            self.activate(&resource, json!(configuration)).await.or_fail();
        }
    }

    fn destination(&self) -> Destination {
        Destination::url(&self.url()).ca_bundle(self.ca())
    }

    /// The API server reports no status for a configuration. So each gets one more webhook, which
    /// matches only a probe and fails it: once the probe fails, the configuration is in force.
    async fn activate(&self, resource: &ApiResource, configuration: Value) -> Result<()> {
        let mut name = configuration["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let mut webhooks = configuration["webhooks"].as_array().cloned().unwrap_or_default();
        if let Some(namespace) = &self.namespace {
            name = format!("{name}-{namespace}");
            webhooks.iter_mut().for_each(|webhook| confine(webhook, namespace));
        }
        let probe = format!("probe-{}.windlass.test", fastrand::u64(..));
        // With the others' CA, the probe leaves no failed handshake in the server's log.
        let ca = configuration.pointer("/webhooks/0/clientConfig/caBundle").cloned();
        let ca = ca.unwrap_or_else(|| json!(encode(self.ca())));
        webhooks.insert(0, json!({
            "name": probe,
            "clientConfig": {"url": format!("{}/no.such.path", self.url()), "caBundle": ca},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {PROBE_LABEL: probe}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 1,
        }));

        let client = self.plane.kube_client();
        let object = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}, "webhooks": webhooks});
        Api::<DynamicObject>::all_with(client.clone(), resource)
            .patch(&name, &PatchParams::apply("windlass-test").force(), &Patch::Apply(object))
            .await
            .doing(format_args!("install {} {name}", resource.kind))?;

        let labels = Some([(PROBE_LABEL.to_owned(), probe.clone())].into());
        let metadata = ObjectMeta { name: Some(probe), labels, ..Default::default() };
        let (probe, dry_run) = (
            ConfigMap { metadata, ..Default::default() },
            PostParams { dry_run: true, ..Default::default() },
        );
        let api = Api::<ConfigMap>::namespaced(client, "default");
        let names: Vec<_> =
            webhooks.iter().map(|webhook| format!("webhook {}", webhook["name"])).collect();
        eventually(async || match api.create(&dry_run, &probe).await {
            Err(kube::Error::Api(status))
                if names.iter().any(|name| status.message.contains(name)) =>
            {
                Ok(())
            }
            other => Err(format!("{name} is not in force: {other:?}")),
        })
        .await;
        Ok(())
    }
}

impl fmt::Debug for LocalWebhooks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalWebhooks").field(&self.port.address()).finish()
    }
}

fn encode(pem: &str) -> impl Serialize {
    k8s_openapi::ByteString(pem.into())
}

fn confine(webhook: &mut Value, namespace: &str) {
    let expressions = &mut webhook["namespaceSelector"]["matchExpressions"];
    let mut all = expressions.as_array().cloned().unwrap_or_default();
    all.push(
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace]}),
    );
    *expressions = all.into();
}

fn read_registration(path: &Path) -> Result<Registration> {
    let mut registration = Registration::default();
    registration.mutating = files::read_kind(path)?;
    registration.validating = files::read_kind(path)?;
    registration.definitions = files::read_kind(path)?;
    if registration == Registration::default() {
        return Err(Error::new(format!(
            "{} holds no webhook configuration or CRD",
            path.display()
        )));
    }
    Ok(registration)
}

/// Converts `object`, which may be in any version, to each other version and back.
///
/// # Panics
///
/// If a conversion fails, or the object comes back changed. The message lists the changes.
#[track_caller]
pub fn assert_round_trip<Hub: Object<DynamicType = ()>>(
    conversion: &Conversion<Hub>,
    object: &impl Serialize,
) {
    let original = serde_json::to_value(object).doing("encode the object").or_fail();
    let home = original["apiVersion"].as_str().unwrap_or_default();
    for away in conversion.api_versions().iter().filter(|version| *version != home) {
        let convert = |object: &Value, to: &str| {
            conversion.convert(object, to).doing(format_args!("convert to {to}"))
        };
        let back = convert(&original, away).and_then(|there| convert(&there, home)).or_fail();
        let mut changes = json_patch::diff(&original, &back);
        // A `None` may be written as null or left out.
        changes.0.retain(|change| {
            let is_set = |object: &Value| {
                object.pointer(change.path().as_str()).is_some_and(|value| !value.is_null())
            };
            is_set(&original) || is_set(&back)
        });
        assert!(changes.is_empty(), "a round trip through {away} changed the object: {changes:#}");
    }
}
