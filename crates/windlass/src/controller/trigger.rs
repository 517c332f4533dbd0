//! Why a reconcile runs, and how urgently.

use std::fmt;
use std::sync::Arc;

use crate::cache::{Delta, Record};
use crate::{Key, Kind, Origin};

/// A key's place in the queue: higher goes first.
///
/// No key starves. Every eighth turn goes to the key that has waited longest, if that is over a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority(pub i32);

impl Priority {
    /// That of a change, a retry and a requeue.
    pub const NORMAL: Self = Self(0);
    /// That of the first list and of a resync.
    pub const LOW: Self = Self(-100);
}

/// What led to a reconcile. Of several triggers that were merged, it is the last.
///
/// It is meant for logs. A reconciler that acts on it will miss the triggers that were merged.
#[derive(Clone)]
pub struct Trigger {
    cause: Cause,
    object: Option<Arc<Record>>,
    pub(super) own_write: bool,
}

/// The sort of a [`Trigger`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// An object was there when the controller started.
    Listed,
    /// An object was created.
    Created,
    /// An object was changed.
    Updated,
    /// An object was deleted, or left the cache's selector.
    Deleted,
    /// The cache replayed an object.
    Resync,
    /// A channel, stream or timer asked.
    External,
    /// The last reconcile asked.
    Requeue,
    /// The last reconcile failed.
    Retry,
}

impl Trigger {
    pub(super) fn new(cause: Cause) -> Self {
        Self { cause, object: None, own_write: false }
    }

    pub(super) fn of(delta: &Delta) -> Self {
        let cause = match (&delta.old, &delta.new, delta.origin) {
            (_, None, _) => Cause::Deleted,
            (_, _, Origin::FirstList) => Cause::Listed,
            (_, _, Origin::Resync) => Cause::Resync,
            (None, ..) => Cause::Created,
            (Some(_), ..) => Cause::Updated,
        };
        Self { object: Some(delta.latest().clone()), ..Self::new(cause) }
    }

    pub(super) fn record(&self) -> Option<&Record> {
        self.object.as_deref()
    }

    /// What happened.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The object to which it happened, which may be a child or any other watched object.
    pub fn object(&self) -> Option<(&Kind, &Key)> {
        self.record().map(|record| (record.kind(), &record.key))
    }

    /// Whether the change came from an earlier reconcile of the same key.
    pub fn is_own_write(&self) -> bool {
        self.own_write
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.cause)?;
        if let Some((kind, key)) = self.object() {
            write!(f, " {} {key}", kind.name())?;
        }
        f.write_str(if self.own_write { " (own write)" } else { "" })
    }
}

impl fmt::Debug for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
