//! Servers under test, and ways to call them.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::core::Status;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use windlass::webhook::{Endpoint, Server, ServerConfig};
use windlass::{Client, Config};
use windlass_test::{ControlPlane, LocalWebhooks};

/// A running server that the shared control plane calls for one fresh namespace.
pub(crate) struct Served {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) namespace: String,
    pub(crate) server: Server,
    pub(crate) local: LocalWebhooks<'static>,
    _running: AbortOnDropHandle<()>,
}

impl Served {
    pub(crate) async fn start(endpoints: impl IntoIterator<Item = Endpoint>) -> Self {
        let served = Self::uninstalled(endpoints).await;
        served.local.install(&served.server).await;
        served
    }

    pub(crate) async fn uninstalled(endpoints: impl IntoIterator<Item = Endpoint>) -> Self {
        let plane = ControlPlane::shared().await;
        let namespace = plane.namespace().await;
        let local = plane.local_webhooks().only_in(&namespace);
        let server = Server::new("test", local.config(), &Client::new(plane.config()));
        endpoints.into_iter().for_each(|endpoint| server.add(endpoint).unwrap());
        let _running = run(&server).await;
        Self { plane, namespace, server, local, _running }
    }

    pub(crate) fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.plane.kube_client(), &self.namespace)
    }

    /// Whether kubectl succeeded, and all that it printed.
    pub(crate) async fn kubectl(&self, arguments: &str) -> (bool, String) {
        let mut kubectl = self.plane.kubectl();
        let output = kubectl
            .args(arguments.split(' '))
            .args(["-n", &self.namespace])
            .output()
            .await
            .unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }
}

/// Runs a server until the handle is dropped, and waits until it is ready.
pub(crate) async fn run(server: &Server) -> AbortOnDropHandle<()> {
    let running = server.clone();
    let mut task = AbortOnDropHandle::new(tokio::spawn(async move {
        running.run_until(std::future::pending::<()>()).await.unwrap();
    }));
    tokio::select! {
        _ = server.ready() => task,
        ended = &mut task => panic!("the server ended: {ended:?}"),
    }
}

/// A client that is never used.
pub(crate) fn no_cluster() -> Client {
    Client::new(Config::from_kubeconfig("no-such-kubeconfig"))
}

/// A server with no socket.
pub(crate) fn offline(endpoint: impl Into<Endpoint>) -> Server {
    let server = Server::new("test", ServerConfig::new(), &no_cluster());
    server.add(endpoint).unwrap();
    server
}

pub(crate) async fn post_raw(
    server: &Server,
    path: &str,
    content_type: &str,
    body: String,
) -> http::Response<Bytes> {
    let request = http::Request::post(path).header("content-type", content_type);
    server.call(request.body(body.into()).unwrap()).await
}

pub(crate) async fn post(server: &Server, path: &str, review: Value) -> Value {
    let response = post_raw(server, path, "application/json", review.to_string()).await;
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "application/json");
    serde_json::from_slice(response.body()).unwrap()
}

pub(crate) fn review(operation: &str, object: &Value, old: &Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {"uid": "u1", "operation": operation, "object": object, "oldObject": old},
    })
}

/// The JSON patch in an AdmissionReview's reply.
pub(crate) fn patch_in(reply: &Value) -> Value {
    assert_eq!(reply["response"]["patchType"], "JSONPatch", "{reply}");
    let patch = BASE64_STANDARD.decode(reply["response"]["patch"].as_str().unwrap()).unwrap();
    serde_json::from_slice(&patch).unwrap()
}

pub(crate) fn config_map(name: &str, data: Value) -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"name": name}, "data": data})).unwrap()
}

#[track_caller]
pub(crate) fn refusal<T: std::fmt::Debug>(result: kube::Result<T>) -> Status {
    match result {
        Err(kube::Error::Api(status)) => *status,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// Marks a ConfigMap, to show that the webhook was called.
pub(crate) async fn stamp(
    map: &mut ConfigMap,
    _: &windlass::webhook::Admission,
) -> windlass::webhook::Verdict {
    map.data.get_or_insert_default().insert("stamped".into(), "yes".into());
    Ok(())
}

/// Creates a ConfigMap in a dry run, and fails unless [`stamp`] saw it.
pub(crate) async fn is_stamped(api: &Api<ConfigMap>) -> anyhow::Result<()> {
    let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
    let created = api.create(&dry_run, &config_map("probe", json!({}))).await?;
    anyhow::ensure!(created.data.is_some_and(|data| data.contains_key("stamped")), "not stamped");
    Ok(())
}
