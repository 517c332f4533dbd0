//! A Lease on the API server.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::LocalBoxStream;
use futures::{StreamExt, stream};
use http::Method;
use serde::Serialize;
use windlass_wire::{Encoding, EventType, WatchDecoder};

use super::elector::{Change, LeaseStore};
use super::lease::Lease;
use crate::transport::{Request, Response, Transport};
use crate::{Error, ErrorKind, Result};

const JSON: &str = "application/json";
/// A watch that has silently died is replaced after this long.
const WATCH_LIFE: Duration = Duration::from_secs(300);

pub(super) struct ServerLease {
    transport: RefCell<Transport>,
    collection: String,
    name: String,
    labels: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Typed {
    api_version: &'static str,
    kind: &'static str,
    #[serde(flatten)]
    lease: Lease,
}

impl ServerLease {
    /// Uses connections of its own, so that no other traffic can hold up a renewal.
    pub(super) fn new(transport: &Transport, namespace: &str, name: &str) -> Self {
        Self {
            transport: RefCell::new(transport.isolated()),
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: name.to_owned(),
            labels: BTreeMap::new(),
        }
    }

    /// Adds `labels` to those that the Lease has, on each write.
    pub(super) fn labelled(self, labels: BTreeMap<String, String>) -> Self {
        Self { labels, ..self }
    }

    async fn send(&self, request: Request) -> Result<Response> {
        let transport = self.transport.borrow().clone();
        // The candidate decides on retries: a late one could renew a term that has ended.
        transport.send(request.accept(JSON).no_retry()).await
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }
}

impl LeaseStore for ServerLease {
    async fn read(&self) -> Result<Option<Lease>> {
        match self.send(Request::new(Method::GET, self.path())).await {
            Ok(response) => response.json().await.map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn write(&self, mut lease: Lease) -> Result<Option<Lease>> {
        let exists = lease.exists();
        let request = match exists {
            true => Request::new(Method::PUT, self.path()),
            false => Request::new(Method::POST, self.collection.clone()),
        };
        lease.metadata.name.clone_from(&self.name);
        lease.metadata.labels.extend(self.labels.clone());
        let typed = Typed { api_version: "coordination.k8s.io/v1", kind: "Lease", lease };
        let body = serde_json::to_vec(&typed)
            .map_err(|error| Error::new(ErrorKind::Other, "encode the Lease").with_source(error))?;
        match self.send(request.body(JSON, body.into())).await {
            Ok(response) => response.json().await.map(Some),
            Err(error) if error.is_conflict() || error.is_already_exists() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn watch(&self) -> Result<LocalBoxStream<'static, Change>> {
        // Version 0 starts from whatever the server has cached, so it is never too old.
        let path = format!(
            "{}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{}&timeoutSeconds={}",
            self.collection,
            self.name,
            WATCH_LIFE.as_secs(),
        );
        let response = self.send(Request::new(Method::GET, path).watch()).await?;
        let changes = stream::unfold(
            (response, WatchDecoder::new(Encoding::Json)),
            async |(mut response, mut decoder)| {
                let change = next_change(&mut response, &mut decoder).await?;
                Some((change, (response, decoder)))
            },
        );
        Ok(changes.take_until(tokio::time::sleep(WATCH_LIFE)).boxed_local())
    }

    fn reconnect(&self) {
        self.transport.replace_with(|transport| transport.isolated());
    }
}

/// None once the watch ends, for whatever reason: the cure is always a new one.
async fn next_change(response: &mut Response, decoder: &mut WatchDecoder) -> Option<Change> {
    loop {
        let Some(event) = decoder.next_event().ok()? else {
            decoder.push(response.chunk().await.ok()??);
            continue;
        };
        let deleted = match event.event_type {
            EventType::Added | EventType::Modified => false,
            EventType::Deleted => true,
            EventType::Bookmark => continue,
            EventType::Error => return None,
        };
        return Some(Change { lease: serde_json::from_slice(event.object).ok()?, deleted });
    }
}
