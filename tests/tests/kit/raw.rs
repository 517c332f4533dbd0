//! Plain HTTP to either kind of server, inside one namespace.

use futures::{AsyncBufReadExt, Stream, StreamExt};
use serde_json::{Value, json};
use windlass_test::{ControlPlane, MemoryServer};

use crate::gadget::Gadget;

pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";
pub(crate) const PLAIN: &str = "application/json";

/// The one real server of this test binary.
pub(crate) async fn plane() -> &'static ControlPlane {
    ControlPlane::builder().crd::<Gadget>().controller_manager().shared().await
}

pub(crate) struct Server {
    client: kube::Client,
    pub(crate) namespace: String,
}

impl Server {
    pub(crate) async fn real() -> Self {
        let plane = plane().await;
        Self { client: plane.kube_client(), namespace: plane.namespace().await }
    }

    pub(crate) async fn in_memory(namespace: &str) -> Self {
        let client = MemoryServer::new().crd::<Gadget>().kube_client();
        let server = Self { client, namespace: namespace.into() };
        server.create("/api/v1/namespaces", json!({ "metadata": { "name": namespace } })).await;
        server
    }

    /// `path` is absolute, or starts with the plural of a kind in this namespace.
    pub(crate) fn request(&self, method: &str, path: &str) -> http::request::Builder {
        let root = match path.split(['/', '?']).next().unwrap() {
            "" => return http::Request::builder().method(method).uri(path),
            "gadgets" => "apis/kit.example.com/v1",
            "deployments" => "apis/apps/v1",
            "jobs" => "apis/batch/v1",
            "leases" => "apis/coordination.k8s.io/v1",
            _ => "api/v1",
        };
        self.request(method, &format!("/{root}/namespaces/{}/{path}", self.namespace))
    }

    /// The status and the body, which is a string if it is not JSON.
    pub(crate) async fn exchange(&self, request: http::Request<Vec<u8>>) -> (u16, Value) {
        let response = self.client.send(request.map(Into::into)).await.unwrap();
        let status = response.status().as_u16();
        let body = response.into_body().collect_bytes().await.unwrap();
        (
            status,
            serde_json::from_slice(&body).unwrap_or_else(|_| json!(String::from_utf8_lossy(&body))),
        )
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> (u16, Value) {
        let request = self.request(method, path).header("content-type", content_type);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        self.exchange(request.header("user-agent", "kit/1").body(body).unwrap()).await
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, PLAIN, &Value::Null).await
    }

    pub(crate) async fn create(&self, path: &str, object: Value) -> Value {
        succeeded(self.send("POST", path, PLAIN, &object).await)
    }

    pub(crate) async fn patch(&self, path: &str, content_type: &str, patch: Value) -> Value {
        succeeded(self.send("PATCH", path, content_type, &patch).await)
    }

    pub(crate) async fn delete(&self, path: &str, options: Value) -> Value {
        succeeded(self.send("DELETE", path, PLAIN, &options).await)
    }

    pub(crate) async fn names(&self, path: &str) -> Vec<String> {
        names(&succeeded(self.get(path).await))
    }

    /// The events of `path`, which has a query.
    pub(crate) async fn watch(&self, path: &str) -> impl Stream<Item = Value> + Unpin + use<> {
        let request = self.request("GET", &format!("{path}&watch=true")).body(Vec::new()).unwrap();
        let lines = self.client.request_stream(request).await.unwrap().lines();
        Box::pin(lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
    }
}

pub(crate) fn names(list: &Value) -> Vec<String> {
    let items = list["items"].as_array().unwrap().iter();
    items.map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

pub(crate) fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

#[track_caller]
fn succeeded((status, body): (u16, Value)) -> Value {
    assert!(status < 300, "{status}: {body}");
    body
}
