//! The changes that an informer reports.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Record;
use crate::{Key, Metadata, Object, Result};

/// A change, before it is given a Rust type. At least one side is present.
#[derive(Clone)]
pub(crate) struct Delta {
    pub(crate) old: Option<Arc<Record>>,
    pub(crate) new: Option<Arc<Record>>,
    pub(crate) origin: Origin,
}

pub(super) type Deltas = smallvec::SmallVec<[Delta; 1]>;

/// How the cache came to know of a [`Change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The object was there when watching began.
    FirstList,
    /// The server reported it as it happened.
    Watch,
    /// A new list differed from the cache. Several changes may have been folded into this one, and
    /// for a deletion the old state is only the last that was seen.
    Relist,
    /// Nothing changed: the object is being replayed.
    Resync,
    /// The object still exists, but its namespace or its shard has left the cache. It looks like a
    /// deletion in [`Changes`](crate::Changes), and triggers no controller.
    OutOfScope,
}

impl Delta {
    /// Adds the way from `old` to `new`, which is a delete and a create if the uid differs.
    pub(super) fn between(
        mut old: Option<Arc<Record>>,
        new: Arc<Record>,
        origin: Origin,
        deltas: &mut Deltas,
    ) {
        if let Some(predecessor) = old.take_if(|old| old.uid != new.uid) {
            deltas.push(Self { old: Some(predecessor), new: None, origin });
        }
        deltas.push(Self { old, new: Some(new), origin });
    }

    pub(crate) fn latest(&self) -> &Arc<Record> {
        self.new.as_ref().or(self.old.as_ref()).expect("a delta has at least one side")
    }

    /// The old state, unless it is the new one too, and the new state.
    pub(crate) fn states(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.old.iter().filter(|_| self.origin != Origin::Resync).chain(&self.new)
    }
}

/// A change to one object: a create has only [`after`](Self::after), a delete only
/// [`before`](Self::before), and an update both.
pub struct Change<K> {
    pub(crate) delta: Delta,
    kind: PhantomData<fn() -> K>,
}

impl<K> Change<K> {
    pub(crate) fn new(delta: Delta) -> Self {
        Self { delta, kind: PhantomData }
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.delta.latest().key
    }

    /// The state before an update, or the last state of a deleted object.
    pub fn before(&self) -> Option<Snapshot<K>> {
        self.delta.old.clone().map(Snapshot::new)
    }

    /// The state after a create or an update.
    pub fn after(&self) -> Option<Snapshot<K>> {
        self.delta.new.clone().map(Snapshot::new)
    }

    /// How the cache came to know.
    pub fn origin(&self) -> Origin {
        self.delta.origin
    }
}

impl<K> Clone for Change<K> {
    fn clone(&self) -> Self {
        Self::new(self.delta.clone())
    }
}

impl<K> fmt::Debug for Change<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut change = f.debug_struct("Change");
        change.field("before", &self.before()).field("after", &self.after());
        change.field("origin", &self.origin()).finish()
    }
}

/// One state of an object. Its key, labels and generation can be read without decoding it.
pub struct Snapshot<K> {
    record: Arc<Record>,
    kind: PhantomData<fn() -> K>,
}

impl<K> Snapshot<K> {
    pub(crate) fn new(record: Arc<Record>) -> Self {
        Self { record, kind: PhantomData }
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.record.key
    }

    /// The object's generation, or 0 if its kind has none.
    pub fn generation(&self) -> i64 {
        self.record.generation
    }

    /// The value of one label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.record.ties.label(key)
    }

    /// All labels, sorted by key.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.record.ties.labels()
    }

    /// Whether the object was deleted and is waiting for its finalizers or grace period.
    pub fn is_deleting(&self) -> bool {
        self.record.deleting
    }
}

impl<K: Object> Snapshot<K> {
    /// Decodes the object.
    pub fn object(&self) -> Result<Arc<K>> {
        self.record.read()
    }

    /// Decodes the metadata alone, which works even if the rest does not decode.
    pub fn metadata(&self) -> Result<Arc<Metadata<K>>> {
        self.record.read()
    }
}

impl<K> Clone for Snapshot<K> {
    fn clone(&self) -> Self {
        Self::new(self.record.clone())
    }
}

impl<K> fmt::Debug for Snapshot<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.record.kind(), self.record.key)
    }
}
