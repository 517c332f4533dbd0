//! A Lease on the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::LocalBoxStream;
use futures::{StreamExt, stream};
use http::Method;
use serde::Serialize;
use windlass_wire::{Encoding, EventType, WatchDecoder};

use super::elector::{Change, LeaseStore};
use super::lease::Lease;
use crate::manager::leases::Leases;
use crate::transport::{Request, Response, Transport, url};
use crate::{Error, ErrorKind, Result};

const JSON: &str = "application/json";
/// A watch that has silently died is replaced after this long.
const WATCH_LIFE: Duration = Duration::from_secs(300);

pub(super) struct ServerLease {
    leases: Leases,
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
    pub(super) fn new(transport: &Transport, namespace: &str, name: &str) -> Self {
        Self {
            leases: Leases::new(transport, namespace),
            name: name.to_owned(),
            labels: BTreeMap::new(),
        }
    }

    /// Adds `labels` to those that the Lease has, on each write.
    pub(super) fn labelled(self, labels: BTreeMap<String, String>) -> Self {
        Self { labels, ..self }
    }
}

impl LeaseStore for ServerLease {
    async fn read(&self) -> Result<Option<Lease>> {
        match self.leases.send(Request::new(Method::GET, self.leases.path(&self.name))).await {
            Ok(response) => response.json().await.map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn write(&self, mut lease: Lease) -> Result<Option<Lease>> {
        let exists = lease.exists();
        let request = match exists {
            true => Request::new(Method::PUT, self.leases.path(&self.name)),
            false => Request::new(Method::POST, self.leases.collection()),
        };
        lease.metadata.name.clone_from(&self.name);
        lease.metadata.labels.extend(self.labels.clone());
        let typed = Typed { api_version: "coordination.k8s.io/v1", kind: "Lease", lease };
        let body = serde_json::to_vec(&typed)
            .map_err(|error| Error::new(ErrorKind::Other, "encode the Lease").with_source(error))?;
        match self.leases.send(request.body(JSON, body.into())).await {
            Ok(response) => response.json().await.map(Some),
            Err(error) if error.is_conflict() || error.is_already_exists() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn watch(&self) -> Result<LocalBoxStream<'static, Change>> {
        // Version 0 starts from whatever the server has cached, so it is never too old.
        let parameters = [
            ("watch", "true"),
            ("resourceVersion", "0"),
            ("fieldSelector", &format!("metadata.name={}", self.name)),
            ("timeoutSeconds", &WATCH_LIFE.as_secs().to_string()),
        ];
        let path = url(self.leases.collection(), parameters);
        let response = self.leases.send(Request::new(Method::GET, path).watch()).await?;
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
        self.leases.reconnect();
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
