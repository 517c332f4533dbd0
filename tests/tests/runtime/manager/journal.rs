//! Witnesses every version of the Lease and of the journal that replicas sign.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{WatchEvent, WatchParams};
use serde::de::DeserializeOwned;
use windlass_behaviour::Stage;
use windlass_test::eventually;

/// Makes a dead leader cost the tests four seconds. A request for the Lease gets a third of the renew
/// deadline, connecting included, and a busy machine needs most of a second for that.
pub(crate) const BRISK: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=200ms",
];

/// Each version of an object, and when it was seen.
type Versions<K> = Arc<Mutex<Vec<(K, Timestamp)>>>;

pub(crate) struct Journal {
    leases: Versions<Lease>,
    pages: Versions<ConfigMap>,
    api: Api<Lease>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) writer: String,
    /// Taken before the client was called, and so before it checked the Lease.
    pub(crate) begun: Timestamp,
    pub(crate) seen: Timestamp,
}

#[derive(Debug)]
struct Term {
    holder: String,
    from: Timestamp,
    until: Timestamp,
}

impl Journal {
    pub(crate) async fn open(stage: &Stage) -> Self {
        stage.create("journal").await;
        stage.create("metronome").await;
        let (leases, pages) =
            (witness(stage.api(), "replica").await, witness(stage.api(), "journal").await);
        Self { leases, pages, api: stage.api() }
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        let pages = self.pages.lock().unwrap();
        let entry = |(page, seen): &(ConfigMap, Timestamp)| {
            let data = page.data.as_ref()?;
            let (writer, begun) = (data["writer"].clone(), data["begun"].parse().unwrap());
            Some(Entry { writer, begun, seen: *seen })
        };
        pages.iter().filter_map(entry).collect()
    }

    /// Waits for a write that is begun from now on, by a writer that `wanted` accepts.
    pub(crate) async fn next_entry(&self, wanted: impl Fn(&str) -> bool) -> Entry {
        let since = Timestamp::now();
        let fresh = |entry: &Entry| entry.begun > since && wanted(&entry.writer);
        eventually(async || self.entries().into_iter().find(fresh)).await
    }

    /// How many times the Lease has been written.
    pub(crate) fn renewals(&self) -> usize {
        self.leases.lock().unwrap().len()
    }

    /// Checks that each writer had a term of its own, and began all of its writes within it. A term
    /// lasts `renew_deadline` past its last renewal, or until the Lease changes hands.
    pub(crate) async fn assert_orderly(&self, renew_deadline: Duration) {
        let entries = self.entries();
        let version = |lease: &Lease| lease.metadata.resource_version.clone();
        let newest = version(&self.api.get("replica").await.unwrap());
        eventually(async || {
            self.leases.lock().unwrap().iter().any(|(seen, _)| version(seen) == newest)
        })
        .await;

        let mut terms: Vec<Term> = Vec::new();
        for (lease, _) in self.leases.lock().unwrap().iter() {
            let spec = lease.spec.clone().unwrap();
            let holder = spec.holder_identity.unwrap_or_default();
            let from = spec.acquire_time.unwrap().0;
            let until = spec.renew_time.unwrap().0 + renew_deadline;
            match terms.last_mut() {
                Some(term) if term.holder == holder => term.until = until,
                last => {
                    last.into_iter().for_each(|term| term.until = term.until.min(from));
                    terms.push(Term { holder, from, until });
                }
            }
        }
        terms.retain(|term| !term.holder.is_empty());

        let mut holders = BTreeMap::new();
        let mut writers = BTreeMap::new();
        for entry in &entries {
            let term = terms.iter().find(|term| (term.from..term.until).contains(&entry.begun));
            let term = term.unwrap_or_else(|| panic!("{entry:?} is outside {terms:#?}"));
            assert_eq!(
                *holders.entry(&entry.writer).or_insert(&term.holder),
                &term.holder,
                "{entry:?}"
            );
            assert_eq!(
                *writers.entry(&term.holder).or_insert(&entry.writer),
                &entry.writer,
                "{term:?}"
            );
        }
        assert!(writers.len() > 1, "leadership never moved");
    }
}

async fn witness<K>(api: Api<K>, name: &str) -> Versions<K>
where
    K: Clone + DeserializeOwned + Debug + Send + 'static,
{
    let params = WatchParams::default()
        .fields(&format!("metadata.name={name}"))
        .disable_bookmarks()
        .timeout(3600);
    let mut events = api.watch(&params, "0").await.unwrap().boxed();
    let versions = Versions::default();
    let kept = versions.clone();
    tokio::spawn(async move {
        while let Some(Ok(WatchEvent::Added(object) | WatchEvent::Modified(object))) =
            events.next().await
        {
            kept.lock().unwrap().push((object, Timestamp::now()));
        }
    });
    versions
}
