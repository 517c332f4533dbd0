//! Writes objects straight into etcd, which is ten times faster than through the API server and
//! stores status, uid and timestamps as given. The API server reads them like any others.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::UnixStream;
use windlass_test::{ControlPlane, eventually};

/// How long the API server may take to read what was written.
const CATCH_UP: Duration = Duration::from_secs(600);

/// A connection to the JSON gateway of a control plane's etcd.
///
/// A `folder` is where a kind is kept below `/registry`, such as `pods`. Each change returns its
/// revision, which the API server presents as a resource version.
pub struct Etcd {
    gateway: SendRequest<String>,
    api_server: kube::Client,
}

impl Etcd {
    /// Connects to the etcd of `plane`.
    pub async fn connect(plane: &ControlPlane) -> Result<Self> {
        let socket = UnixStream::connect(plane.etcd_socket().await).await;
        let (gateway, connection) =
            http1::handshake(TokioIo::new(socket.context("connect to etcd")?)).await?;
        tokio::spawn(connection);
        Ok(Self { gateway, api_server: plane.kube_client() })
    }

    /// Creates or replaces `object`.
    pub async fn put(&mut self, folder: &str, object: &Value) -> Result<u64> {
        let part = |field| object["metadata"][field].as_str().unwrap_or_default();
        let key = key(folder, part("namespace"), part("name"));
        let value = BASE64_STANDARD.encode(serde_json::to_vec(object)?);
        self.call("put", json!({ "key": key, "value": value })).await
    }

    /// Deletes one object. The namespace of a cluster-scoped one is empty.
    pub async fn delete(&mut self, folder: &str, namespace: &str, name: &str) -> Result<u64> {
        self.call("deleterange", json!({ "key": key(folder, namespace, name) })).await
    }

    /// Deletes all objects of a kind in one revision, which no client of the API could do.
    pub async fn clear(&mut self, folder: &str) -> Result<u64> {
        // `0` is the character after `/`.
        let [key, end] =
            ['/', '0'].map(|c| BASE64_STANDARD.encode(format!("/registry/{folder}{c}")));
        self.call("deleterange", json!({ "key": key, "range_end": end })).await
    }

    /// Waits until the API server's cache of the collection at `path` has reached `revision`.
    ///
    /// # Panics
    ///
    /// If that takes ten minutes.
    pub async fn wait_until_served(&self, path: &str, revision: u64) {
        // A list with a limit would be passed on to etcd while the cache is starting.
        let query = format!(
            "fieldSelector=metadata.name=none&resourceVersionMatch=NotOlderThan&resourceVersion={revision}"
        );
        let list = async || {
            let request = http::Request::get(format!("{path}?{query}")).body(Vec::new())?;
            anyhow::Ok(self.api_server.request_text(request).await?)
        };
        eventually(list).within(CATCH_UP).await;
    }

    async fn call(&mut self, method: &str, arguments: Value) -> Result<u64> {
        let request = http::Request::post(format!("/v3/kv/{method}")).header("host", "localhost");
        self.gateway.ready().await?;
        let reply = self.gateway.send_request(request.body(arguments.to_string())?).await?;
        let (status, body) = (reply.status(), reply.collect().await?.to_bytes());
        ensure!(status.is_success(), "etcd refused a {method}: {}", String::from_utf8_lossy(&body));
        let reply: Value = serde_json::from_slice(&body)?;
        Ok(reply["header"]["revision"].as_str().context("etcd gave no revision")?.parse()?)
    }
}

fn key(folder: &str, namespace: &str, name: &str) -> String {
    let separator = if namespace.is_empty() { "" } else { "/" };
    BASE64_STANDARD.encode(format!("/registry/{folder}/{namespace}{separator}{name}"))
}
