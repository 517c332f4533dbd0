//! Self-managed certificates, with the API server as the judge of each.

use std::collections::HashSet;
use std::ops::Deref;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ObjectMeta, PostParams};
use serde_json::json;
use windlass::webhook::{Conversion, Destination, SelfManaged, Server, ServerConfig, Webhook};
use windlass::{Client, Config};
use windlass_behaviour::{ANY_PORT, Stage, object};
use windlass_test::{Requests, eventually};

use super::support::{is_stamped, run, stamp};
use super::versions::bell;

/// The namespace is also the name of the servers.
struct Setting(Stage);

impl Deref for Setting {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.0
    }
}

impl Setting {
    async fn new() -> Self {
        Self(Stage::new().await)
    }

    fn server(&self, config: Config, lifetime: Duration) -> Server {
        let certificates = SelfManaged::in_secret("cert")
            .namespace(&self.namespace)
            .host("127.0.0.1")
            .lifetime(lifetime);
        let settings = ServerConfig::new().address(ANY_PORT).self_managed(certificates);
        Server::new(&self.namespace, settings, &Client::new(config))
    }

    fn replica(&self, config: Config, lifetime: Duration) -> Server {
        let server = self.server(config, lifetime);
        let here = format!("kubernetes.io/metadata.name={}", self.namespace);
        let webhook = Webhook::for_kind::<ConfigMap>().namespace_selector(&*here);
        server.add(webhook.defaulter(stamp)).unwrap();
        server
    }

    /// Installs, with no CA, a configuration that calls every replica for each request. Its last
    /// webhook is someone else's.
    async fn install(&self, replicas: &[&Server]) {
        let mut webhooks = Vec::new();
        for (index, replica) in replicas.iter().enumerate() {
            let destination = Destination::url(&format!("https://{}", replica.ready().await));
            let mut configuration = replica.registration(&destination).unwrap().mutating.remove(0);
            let mut webhook = configuration.webhooks.take().unwrap().remove(0);
            webhook.name = format!("replica-{index}.example.com");
            webhooks.push(json!(webhook));
        }
        webhooks.push(json!({
            "name": "other.example.com",
            "clientConfig": {"service": {"name": "other", "namespace": "other"}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }));
        let configuration = json!({"metadata": {"name": self.namespace}, "webhooks": webhooks});
        self.configurations().create(&PostParams::default(), &object(configuration)).await.unwrap();
        eventually(async || is_stamped(&self.api()).await).await;
    }

    fn configurations(&self) -> Api<MutatingWebhookConfiguration> {
        Api::all(self.plane.kube_client())
    }

    async fn secret_entry(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.api::<Secret>().get_opt("cert").await.unwrap()?.data?.remove(name)?.0)
    }

    /// Makes requests, all of which must succeed, until the first CA has left the configuration.
    async fn see_a_rotation_through(&self, first_ca: &[u8]) {
        let (maps, configurations) = (self.api(), self.configurations());
        let first_ca = str::from_utf8(first_ca).unwrap();
        let watch = async {
            loop {
                let webhooks = configurations.get(&self.namespace).await.unwrap().webhooks.unwrap();
                assert_eq!(webhooks.last().unwrap().client_config.ca_bundle, None);
                is_stamped(&maps).await.unwrap();
                if !str::from_utf8(&webhooks[0].client_config.ca_bundle.as_ref().unwrap().0)
                    .unwrap()
                    .contains(first_ca)
                {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(90), watch).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn replicas_share_a_certificate_and_replace_it_with_no_failed_request() {
    let setting = Setting::new().await;
    let replicas =
        [(); 2].map(|()| setting.replica(setting.plane.config(), Duration::from_secs(20)));
    let _running = tokio::join!(run(&replicas[0]), run(&replicas[1]));
    let (first_ca, first_key) =
        (setting.secret_entry("ca.crt").await.unwrap(), setting.secret_entry("tls.key").await);
    setting.install(&[&replicas[0], &replicas[1]]).await;

    setting.see_a_rotation_through(&first_ca).await;
    assert_ne!(setting.secret_entry("tls.key").await, first_key);
    let expiry = |server: &Server| {
        let page = server.metrics().render();
        page.lines()
            .find(|line| line.starts_with("windlass_webhook_certificate_expiry"))
            .unwrap()
            .to_owned()
    };
    eventually(async || replicas.iter().map(expiry).collect::<HashSet<_>>().len()).is(1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn deleting_the_secret_replaces_the_certificate_and_needs_only_the_stated_rights() {
    let setting = Setting::new().await;
    let (plane, namespace) = (setting.plane, &setting.namespace);
    let account = plane.service_account(namespace, "operator").await;
    let replica = setting.replica(account.config(), Duration::from_secs(20));
    let rights = replica.certificate_rights();
    let subjects = json!([{"kind": "ServiceAccount", "name": "operator", "namespace": namespace}]);
    for (kind, rules) in [("ClusterRole", rights.cluster), ("Role", rights.namespaced)] {
        let (api_version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": namespace}));
        let role =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules});
        let role_ref = json!({"kind": kind, "name": namespace});
        let binding = json!({"apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata, "subjects": subjects, "roleRef": role_ref});
        for rights in [role, binding] {
            setting.client.create(&object::<DynamicObject>(rights)).await.unwrap();
        }
    }
    let _running = run(&replica).await;
    setting.install(&[&replica]).await;

    let first_ca = setting.secret_entry("ca.crt").await.unwrap();
    setting.api::<Secret>().delete("cert", &Default::default()).await.unwrap();
    setting.see_a_rotation_through(&first_ca).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_definition_is_given_each_new_ca_and_goes_on_converting() {
    let setting = Setting::new().await;
    let server = setting.server(setting.plane.config(), Duration::from_secs(20));
    server.add(Conversion::hub::<bell::v1::Bell>().spoke::<bell::v2::Bell>()).unwrap();
    let _running = run(&server).await;
    let destination = Destination::url(&format!("https://{}", server.ready().await));
    let definition = server.registration(&destination).unwrap().definitions.remove(0);
    let name = definition.name_any();
    setting.plane.install_definition(definition).await;
    let trusted = async || {
        let definition = setting.client.get::<CustomResourceDefinition>(&name).await.unwrap()?;
        let bundle = definition.spec.conversion.clone()?.webhook?.client_config?.ca_bundle?;
        String::from_utf8(bundle.0).ok()
    };
    let converted = async || setting.api::<bell::v2::Bell>().get("a").await;

    let first_ca = eventually(trusted).await;
    setting.client.create(&bell::v1::Bell::new("a", bell::v1::Spec {})).await.unwrap();
    eventually(converted).await;

    setting.api::<Secret>().delete("cert", &Default::default()).await.unwrap();
    let replaced =
        |bundle: &Option<String>| bundle.as_ref().is_some_and(|it| !it.contains(&first_ca));
    eventually(trusted).satisfies(replaced).await;
    eventually(converted).await;
}

#[tokio::test]
async fn someone_elses_key_is_not_overwritten() {
    let setting = Setting::new().await;
    let secret = Secret {
        metadata: ObjectMeta { name: Some("cert".into()), ..Default::default() },
        string_data: Some([("tls.key".to_owned(), "precious".to_owned())].into()),
        ..Default::default()
    };
    setting.api().create(&PostParams::default(), &secret).await.unwrap();

    let replica = setting.replica(setting.plane.config(), Duration::from_hours(1));
    let error = replica.run_until(std::future::pending::<()>()).await.unwrap_err().to_string();
    assert!(error.contains("/cert") && error.contains("made elsewhere"), "{error}");
    assert_eq!(setting.secret_entry("tls.key").await.unwrap(), b"precious");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replica_that_starts_with_no_secret_leaves_the_others_trusted() {
    let setting = Setting::new().await;
    let proxy = setting.plane.proxy().await;
    let old = setting.replica(proxy.config(), Duration::from_hours(1));
    let _old = run(&old).await;
    setting.install(&[&old]).await;

    let _cut_off = proxy.on(Requests::all()).fail(503);
    setting.api::<Secret>().delete("cert", &Default::default()).await.unwrap();
    let _new = run(&setting.replica(setting.plane.config(), Duration::from_hours(1))).await;

    let webhooks = setting.configurations().get(&setting.namespace).await.unwrap().webhooks;
    let bundle = webhooks.unwrap().remove(0).client_config.ca_bundle.unwrap().0;
    assert_eq!(String::from_utf8(bundle).unwrap().matches("BEGIN CERTIFICATE").count(), 2);
    is_stamped(&setting.api()).await.unwrap();
}

#[tokio::test]
async fn a_replica_is_unready_until_it_has_had_its_ca_trusted() {
    let setting = Setting::new().await;
    let proxy = setting.plane.proxy().await;
    let replica = setting.replica(proxy.config(), Duration::from_hours(1));
    let reserved = setting.plane.local_webhooks();
    let registration = replica.registration(&Destination::url(&reserved.url())).unwrap();
    setting
        .configurations()
        .create(&PostParams::default(), &registration.mutating[0])
        .await
        .unwrap();

    let forbidden = proxy.on(Requests::patch::<MutatingWebhookConfiguration>()).fail(403);
    let (_running, ()) = tokio::join!(run(&replica), async {
        let counted = |page: &String| {
            page.contains("\nwindlass_webhook_certificate_errors_total")
                && !page.contains("windlass_webhook_certificate_errors_total 0")
        };
        eventually(async || replica.metrics().render()).satisfies(counted).await;
        assert!(!replica.is_ready());
        drop(forbidden);
    });
}
