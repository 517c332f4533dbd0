//! Keeps a controller off the keys that are not, or no longer, its own.
//!
//! A trigger for another replica's key is dropped. None is lost by that, since whoever takes the key
//! over replays every watch, except that no replay shows a deletion or a timer's tick. So the old
//! owner finishes the keys whose object has gone before it lets go, and all others keep such triggers
//! in mind for a while, in case it dies first.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::plug::Taps;
use super::queue::{Queue, Signal};
use super::share::{Participant, Share};
use super::{Cause, Request, Trigger};
use crate::cache::Informer;
use crate::slot::{Slot, Slots};
use crate::{AsKey, Key};

/// Only a controller whose keys can change hands has one.
pub(super) struct Gate {
    primary: Arc<Informer>,
    share: Option<Arc<Share>>,
    unrepeatable: Mutex<Unrepeatable>,
}

/// Other replicas' keys that were lately triggered by what no replay would show.
#[derive(Default)]
struct Unrepeatable {
    keys: HashMap<Key, (Instant, Cause)>,
    swept_at: Option<Instant>,
}

/// A controller's part in the hand-over of slots.
struct Divided {
    gate: Arc<Gate>,
    queue: Queue<Key>,
    taps: Taps,
}

impl Gate {
    /// Puts a gate on `queue` if it needs one. Keep the result until the last worker has ended.
    pub(super) fn guard<R: Request>(
        queue: &Queue<R>,
        primary: &Arc<Informer>,
        share: Option<&Arc<Share>>,
        taps: &Taps,
    ) -> Option<Arc<dyn Participant>> {
        let queue = (queue as &dyn Any).downcast_ref::<Queue<Key>>()?.clone();
        if share.is_none() && !primary.has_changing_namespaces() {
            return None;
        }
        let (primary, unrepeatable) = (primary.clone(), Mutex::default());
        let gate = Arc::new(Self { primary, share: share.cloned(), unrepeatable });
        queue.set_gate(gate.clone());
        let divided: Arc<dyn Participant> = Arc::new(Divided { gate, queue, taps: taps.clone() });
        share?.join(&divided);
        Some(divided)
    }

    /// Whether a trigger is to be queued.
    pub(super) fn lets_in(&self, request: &dyn Any, trigger: &Trigger) -> bool {
        let (Some(share), Some(key)) = (&self.share, request.downcast_ref::<Key>()) else {
            return true;
        };
        let slot = Slot::of(key.as_key());
        let of_primary = || trigger.object().is_some_and(|(kind, _)| kind == self.primary.kind());
        let cause = trigger.cause();
        if !(cause == Cause::External || cause == Cause::Deleted && of_primary()) {
            return share.is_active(slot);
        }
        // Locked first, so that a take-over cannot fall between the question and the note.
        let mut unrepeatable = self.unrepeatable.lock();
        let ours = share.is_active(slot);
        if !ours {
            unrepeatable.note(key, cause, share.memory);
        }
        ours
    }

    /// Whether a request whose turn has come is to be reconciled.
    pub(super) fn lets_run(&self, request: &dyn Any) -> bool {
        let Some(key) = request.downcast_ref::<Key>().map(Key::as_key) else { return true };
        let ours = |share: &Arc<Share>| share.lets_start(Slot::of(key), || self.primary.lacks(key));
        self.primary.covers(key.0) && self.share.as_ref().is_none_or(ours)
    }
}

impl Unrepeatable {
    fn note(&mut self, key: &Key, cause: Cause, memory: Duration) {
        let now = Instant::now();
        if now - *self.swept_at.get_or_insert(now) > memory / 4 {
            self.keys.retain(|_, (at, _)| now - *at <= memory);
            self.keys.shrink_to_fit();
            self.swept_at = Some(now);
        }
        self.keys.insert(key.clone(), (now, cause));
    }
}

impl Participant for Divided {
    fn busy(&self) -> Slots {
        let (running, ready) = self.queue.running_and_ready();
        let gone = ready.iter().filter(|key| self.gate.primary.lacks(key.as_key()));
        running.iter().chain(gone).map(|key| Slot::of(key.as_key())).collect()
    }

    fn take_over(&self, slots: Slots) {
        let is_ours = |key: &Key, _: &mut _| slots.contains(Slot::of(key.as_key()));
        let ours: Vec<_> = self.gate.unrepeatable.lock().keys.extract_if(is_ours).collect();
        for (key, (_, cause)) in ours {
            self.queue.add(key, Signal::new(Trigger::new(cause)));
        }
        self.taps.replay_slots(slots);
    }
}
