//! Recognising the events that a reconcile's own writes cause.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::cache::{Uid, Version};
use crate::client::OwnWrite;
use crate::{Cause, Trigger};

/// A write to a kind that the controller does not watch never comes back.
pub(super) const AWAITED_FOR: Duration = Duration::from_secs(60);

/// The writes of one key whose events may still come.
#[derive(Default)]
pub(super) struct Echoes(HashMap<(Uid, Option<Version>), (Echo, Instant)>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Echo {
    Proven,
    /// It may also be somebody else's change, which a write of ours that changed nothing returned.
    Likely,
}

impl Echoes {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn expect(&mut self, writes: Vec<OwnWrite>, now: Instant) {
        self.0.retain(|_, (_, written)| now < *written + AWAITED_FOR);
        for OwnWrite { uid, version, proven } in writes {
            let echo = if proven { Echo::Proven } else { Echo::Likely };
            self.0.entry((uid, version)).or_insert((echo, now));
        }
    }

    /// One event can come through several sources; `keep` goes on recognising it.
    pub(super) fn recognise(&mut self, trigger: &Trigger, keep: bool) -> Option<Echo> {
        let record = trigger.record()?;
        let deleted = trigger.cause() == Cause::Deleted;
        let write = (record.uid, Some(record.version));
        let (id, last) = match self.0.contains_key(&write) {
            true => (write, true),
            false if deleted || record.deleting => ((record.uid, None), deleted),
            false => return None,
        };
        let found = if last && !keep { self.0.remove(&id) } else { self.0.get(&id).copied() };
        found.map(|(echo, _)| echo)
    }
}
