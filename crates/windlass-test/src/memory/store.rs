//! The objects, their history, and who is watching.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::time::Instant;

use super::builtin;
use super::garbage::Agenda;
use super::kind::{DEFINITIONS, Kind};
use super::object::{Object, text};
use super::verbs::Watcher;

/// How many changes back a watch can start or a list be continued.
const HISTORY: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) resource: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Key {
    pub(super) fn new(resource: impl Into<String>, namespace: &str, name: &str) -> Self {
        Self { resource: resource.into(), namespace: namespace.into(), name: name.into() }
    }
}

pub(super) struct Change {
    pub(super) revision: u64,
    pub(super) key: Key,
    pub(super) before: Option<Arc<Value>>,
    pub(super) after: Option<Arc<Value>>,
}

pub(super) struct Store {
    pub(super) objects: BTreeMap<Key, Arc<Value>>,
    /// One count for all kinds, as in etcd.
    pub(super) revision: u64,
    pub(super) history: VecDeque<Change>,
    pub(super) watchers: Vec<Watcher>,
    /// Who names each uid as an owner.
    pub(super) dependents: HashMap<String, BTreeSet<Key>>,
    pub(super) agenda: Agenda,
    custom_kinds: Vec<Arc<Kind>>,
    /// Seeded, so that a test sees the same uids on every run.
    pub(super) random: fastrand::Rng,
    started: (Timestamp, Instant),
}

impl Store {
    pub(super) fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            revision: 0,
            history: VecDeque::new(),
            watchers: Vec::new(),
            dependents: HashMap::new(),
            agenda: Agenda::default(),
            custom_kinds: Vec::new(),
            random: fastrand::Rng::with_seed(1),
            started: (Timestamp::now(), Instant::now()),
        }
    }

    /// The same objects, with no history and nobody watching.
    pub(super) fn fork(&self) -> Self {
        Self {
            objects: self.objects.clone(),
            revision: self.revision,
            dependents: self.dependents.clone(),
            custom_kinds: self.custom_kinds.clone(),
            random: self.random.clone(),
            started: self.started,
            ..Self::new()
        }
    }

    /// The time `seconds` from now, as objects carry it. It follows tokio's clock.
    pub(super) fn timestamp(&self, seconds: i64) -> String {
        let (wall, clock) = self.started;
        let now = wall.saturating_add(clock.elapsed()).unwrap_or(wall);
        let then = now.saturating_add(SignedDuration::from_secs(seconds)).unwrap_or(now);
        then.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &Arc<Kind>> {
        builtin::KINDS.iter().chain(&self.custom_kinds)
    }

    /// The kind that an object or a reference to one names.
    pub(super) fn kind_of(&self, object: &Value) -> Option<Arc<Kind>> {
        let named = |kind: &&Arc<Kind>| {
            object["kind"] == *kind.kind && object["apiVersion"] == *kind.api_version
        };
        self.kinds().find(named).cloned()
    }

    /// The objects of a resource, in one namespace or with `""` in all.
    pub(super) fn range(
        &self,
        resource: &str,
        namespace: &str,
    ) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        self.objects.range(Key::new(resource, namespace, "")..).take_while(move |(key, _)| {
            key.resource == resource && (namespace.is_empty() || key.namespace == namespace)
        })
    }

    /// What happened after `revision`, unless some of that is forgotten.
    pub(super) fn changes_since(
        &self,
        revision: u64,
    ) -> Option<impl DoubleEndedIterator<Item = &Change>> {
        let count = usize::try_from(self.revision.saturating_sub(revision)).ok()?;
        Some(self.history.range(self.history.len().checked_sub(count)?..))
    }

    /// Stores `object` at the next revision, and returns it as stored.
    pub(super) fn put(&mut self, key: &Key, mut object: Value) -> Value {
        object.set_meta("resourceVersion", (self.revision + 1).to_string());
        let after = Arc::new(object.clone());
        let before = self.objects.insert(key.clone(), after.clone());
        self.record(key, before, Some(after));
        object
    }

    pub(super) fn remove(&mut self, key: &Key) {
        if let Some(before) = self.objects.remove(key) {
            self.record(key, Some(before), None);
        }
    }

    fn record(&mut self, key: &Key, before: Option<Arc<Value>>, after: Option<Arc<Value>>) {
        self.revision += 1;
        let change = Change { revision: self.revision, key: key.clone(), before, after };
        for owner in change.before.iter().flat_map(|object| object.owners()) {
            self.dependents.entry(text(&owner["uid"]).into()).or_default().remove(key);
        }
        for owner in change.after.iter().flat_map(|object| object.owners()) {
            self.dependents.entry(text(&owner["uid"]).into()).or_default().insert(key.clone());
        }
        self.watchers.retain(|watcher| watcher.notify(&change));
        if key.resource == DEFINITIONS {
            let definitions = self.range(DEFINITIONS, "");
            self.custom_kinds =
                definitions.flat_map(|(_, crd)| Kind::defined_by(crd)).map(Arc::new).collect();
            // The real server, too, ends a kind's watches when its definition changes.
            self.watchers.retain(|watcher| watcher.resource() != key.name);
        }
        self.schedule_collection(&change);
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(change);
    }
}
