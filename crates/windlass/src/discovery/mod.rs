//! The REST mapper: from a kind to the resource that serves it.
//!
//! Only the discovery documents that a lookup needs are fetched, so a group version that is down
//! affects no other, and a cluster with thousands of kinds costs no more than a small one. A hit is
//! remembered. A miss is checked against a fresh document, so a new CRD is found at once.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use crate::error::invalid;
use crate::transport::{Request, Transport};
use crate::{Error, ErrorKind, Result};

/// The least time between two fetches of one document. Misses in between wait, and share the next.
const FETCH_INTERVAL: Duration = Duration::from_millis(500);
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
/// Group names can come from the objects that users write, so there is no end to them.
const MAX_DOCUMENTS: usize = 4096;

#[derive(Clone)]
pub(crate) struct Mapper(Arc<Inner>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mapping {
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
}

struct Inner {
    transport: Transport,
    /// By URL path.
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    /// Numbers the fetches, which tells whether one began after a lookup did.
    fetches: AtomicU64,
}

#[derive(Default)]
struct Slot {
    latest: Mutex<Option<(u64, Result<Arc<Document>>)>>,
    /// When the last fetch began. Held during a fetch.
    turn: tokio::sync::Mutex<Option<Instant>>,
}

/// An `APIGroup` or an `APIResourceList`; empty if the server has none.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    preferred_version: Option<Version>,
    versions: Option<Vec<Version>>,
    resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

impl Mapper {
    pub(crate) fn new(transport: Transport) -> Self {
        Self(Arc::new(Inner { transport, slots: Mutex::default(), fetches: AtomicU64::new(0) }))
    }

    /// Without a `version`, takes the most preferred one that serves the kind.
    pub(crate) async fn resolve(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Mapping> {
        let name = || {
            let place: Vec<_> = [group, version.unwrap_or_default()]
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect();
            format!(
                "kind {kind} of {}",
                if place.is_empty() { "v1".to_owned() } else { place.join("/") }
            )
        };
        if !((group.is_empty() || is_name(group)) && version.is_none_or(is_name)) {
            let problem = "a group or version takes lower-case letters, digits, '-' and '.'";
            return Err(invalid(problem).context(name()));
        }
        let next_fetch = self.0.fetches.load(Ordering::SeqCst);
        if let Ok(Some(mapping)) = self.search(group, version, kind, 0).await {
            return Ok(mapping);
        }
        match self.search(group, version, kind, next_fetch).await {
            Ok(Some(mapping)) => Ok(mapping),
            Ok(None) => Err(Error::new(
                ErrorKind::UnknownKind,
                format!("the API server does not serve {}", name()),
            )),
            Err(error) => Err(error.context(format_args!("look up {}", name()))),
        }
    }

    /// Drops what is known of `group`, after a request showed it to be out of date.
    pub(crate) fn forget(&self, group: &str) {
        let root = group_path(group);
        for (path, slot) in self.0.slots.lock().iter() {
            if path.strip_prefix(&root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            {
                *slot.latest.lock() = None;
            }
        }
    }

    /// Uses only documents whose fetch is numbered `since` or higher.
    async fn search(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
        since: u64,
    ) -> Result<Option<Mapping>> {
        let root = group_path(group);
        let listing;
        let versions: Vec<&str> = match version {
            Some(version) => vec![version],
            None if group.is_empty() => vec!["v1"],
            None => {
                listing = self.document(root.clone(), since).await?;
                let listed =
                    listing.preferred_version.iter().chain(listing.versions.iter().flatten());
                listed
                    .map(|listed| listed.version.as_str())
                    .filter(|version| is_name(version))
                    .collect()
            }
        };
        // A version that is down might serve the kind, so its error outranks a miss.
        let mut miss = Ok(None);
        for version in versions {
            match self.document(format!("{root}/{version}"), since).await {
                Ok(document) => {
                    let mut resources = document.resources.iter().flatten();
                    // A name with a slash is a subresource, such as `pods/status`.
                    if let Some(found) =
                        resources.find(|resource| resource.kind == kind && is_name(&resource.name))
                    {
                        let (version, plural) = (version.to_owned(), found.name.clone());
                        return Ok(Some(Mapping { version, plural, namespaced: found.namespaced }));
                    }
                }
                Err(error) => miss = miss.and(Err(error)),
            }
        }
        miss
    }

    async fn document(&self, path: String, since: u64) -> Result<Arc<Document>> {
        let slot = self.slot(&path);
        if let Some(known) = slot.known(since) {
            return known;
        }
        let mut last_fetch = slot.turn.lock().await;
        if let Some(known) = slot.known(since) {
            return known;
        }
        if let Some(at) = *last_fetch {
            sleep_until(at + FETCH_INTERVAL).await;
        }
        *last_fetch = Some(Instant::now());
        let number = self.0.fetches.fetch_add(1, Ordering::SeqCst);
        let fetched = Box::pin(self.fetch(path)).await.map(Arc::new);
        *slot.latest.lock() = Some((number, fetched.clone()));
        fetched
    }

    fn slot(&self, path: &str) -> Arc<Slot> {
        let mut slots = self.0.slots.lock();
        if let Some(slot) = slots.get(path) {
            return slot.clone();
        }
        if slots.len() >= MAX_DOCUMENTS {
            slots.clear();
        }
        slots.entry(path.to_owned()).or_default().clone()
    }

    async fn fetch(&self, path: String) -> Result<Document> {
        match self.0.transport.send(Request::new(Method::GET, path).timeout(FETCH_TIMEOUT)).await {
            Ok(response) => response.json().await,
            Err(error) if error.code() == Some(404) => Ok(Document::default()),
            Err(error) => Err(error),
        }
    }
}

impl Slot {
    fn known(&self, since: u64) -> Option<Result<Arc<Document>>> {
        let latest = self.latest.lock();
        latest.as_ref().filter(|(number, _)| *number >= since).map(|(_, fetched)| fetched.clone())
    }
}

fn group_path(group: &str) -> String {
    if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") }
}

/// Whether `text` is a group, version or resource, and so can stand in a URL as one segment.
fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}
