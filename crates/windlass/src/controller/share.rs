//! The slots that this replica works on, and their way in and out. No I/O.
//!
//! A slot that the Leases have *granted* is *arriving* while the cache catches up, and then
//! *active*. Once it is no longer granted it is *leaving* until its last reconcile has ended. Only
//! then may its Lease stop claiming it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use crate::slot::{Slot, Slots};

/// Shared by the Lease's thread and by every controller whose keys are divided.
pub(crate) struct Share {
    stages: RwLock<Stages>,
    /// Lock before `stages`.
    participants: Mutex<Vec<Weak<dyn Participant>>>,
    /// For how long a deletion is kept in mind, in case its slot comes here.
    pub(super) memory: Duration,
}

#[derive(Default)]
struct Stages {
    granted: Slots,
    arriving: Slots,
    active: Slots,
    leaving: Slots,
}

/// A running controller.
pub(super) trait Participant: Send + Sync {
    /// The slots in which it has work to finish.
    fn busy(&self) -> Slots;
    /// Queues the keys of `slots`, which have just become active.
    fn take_over(&self, slots: Slots);
}

impl Share {
    pub(crate) fn new(memory: Duration) -> Self {
        Self { stages: RwLock::default(), participants: Mutex::default(), memory }
    }

    /// Starts no more reconciles outside `slots`.
    pub(crate) fn grant(&self, slots: Slots) {
        let Stages { granted, arriving, active, leaving } = &mut *self.stages.write();
        *leaving = *leaving | (*active - slots);
        (*granted, *arriving, *active) = (slots, *arriving & slots, *active & slots);
    }

    /// The slots that must stay claimed, and cached.
    pub(crate) fn in_use(&self) -> Slots {
        let stages = self.stages.read();
        stages.granted | stages.leaving
    }

    pub(crate) fn active(&self) -> Slots {
        self.stages.read().active
    }

    /// Picks the slots that a catch-up which starts after now will be good for, if there are any.
    pub(crate) fn begin_arrival(&self) -> bool {
        let mut stages = self.stages.write();
        stages.arriving = stages.granted - stages.active;
        !stages.arriving.is_empty()
    }

    /// Starts work on those of them that have stayed granted throughout.
    pub(crate) fn finish_arrival(&self) {
        let mut stages = self.stages.write();
        let arrived = std::mem::take(&mut stages.arriving);
        (stages.active, stages.leaving) = (stages.active | arrived, stages.leaving - arrived);
        drop(stages);
        self.participants().iter().for_each(|participant| participant.take_over(arrived));
    }

    /// Lets go of the leaving slots that no controller is busy with, and says whether any are left.
    pub(crate) fn release_idle(&self) -> bool {
        let participants = self.participants.lock();
        // Held throughout, so that no worker passes its gate unseen.
        let mut stages = self.stages.write();
        if !stages.leaving.is_empty() {
            let live = participants.iter().filter_map(Weak::upgrade);
            stages.leaving = stages.leaving & live.fold(Slots::NONE, |all, one| all | one.busy());
        }
        !stages.leaving.is_empty()
    }

    pub(super) fn is_active(&self, slot: Slot) -> bool {
        self.stages.read().active.contains(slot)
    }

    /// Whether a reconcile may start. In a leaving slot only one that `must_finish` here may.
    pub(super) fn lets_start(&self, slot: Slot, must_finish: impl FnOnce() -> bool) -> bool {
        let stages = self.stages.read();
        stages.active.contains(slot) || stages.leaving.contains(slot) && must_finish()
    }

    pub(super) fn join(&self, participant: &Arc<dyn Participant>) {
        let mut participants = self.participants.lock();
        participants.retain(|participant| participant.strong_count() > 0);
        participants.push(Arc::downgrade(participant));
    }

    fn participants(&self) -> Vec<Arc<dyn Participant>> {
        self.participants.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Fake {
        busy: Mutex<Slots>,
        taken_over: Mutex<Slots>,
    }

    impl Participant for Fake {
        fn busy(&self) -> Slots {
            *self.busy.lock()
        }

        fn take_over(&self, slots: Slots) {
            *self.taken_over.lock() = slots;
        }
    }

    fn share_with(controller: &Arc<Fake>) -> Share {
        let share = Share::new(Duration::ZERO);
        share.join(&(controller.clone() as Arc<dyn Participant>));
        share
    }

    #[test]
    fn a_slot_stays_in_use_until_its_last_reconcile_has_ended() {
        let (controller, slot) = (Arc::default(), Slot::of(("default", "slow")));
        let share = share_with(&controller);
        share.grant(Slots::ALL);
        assert!(share.begin_arrival() && !share.lets_start(slot, || true));
        share.finish_arrival();
        assert!(share.lets_start(slot, || false) && !share.begin_arrival());

        *controller.busy.lock() = Slots::from_iter([slot]);
        share.grant(Slots::NONE);
        assert_eq!(share.in_use(), Slots::ALL);
        assert!(share.release_idle());
        assert_eq!(share.in_use(), Slots::from_iter([slot]));
        assert!(!share.lets_start(slot, || false) && share.lets_start(slot, || true));

        *controller.busy.lock() = Slots::NONE;
        assert!(!share.release_idle() && share.in_use().is_empty());
        assert!(!share.lets_start(slot, || true));
    }

    #[test]
    fn a_slot_that_was_away_during_the_catch_up_needs_another() {
        let (controller, away) = (Arc::default(), Slots::from_iter([Slot::of(("default", "a"))]));
        let share = share_with(&controller);
        share.grant(Slots::ALL);
        share.begin_arrival();
        share.grant(Slots::ALL - away);
        share.grant(Slots::ALL);
        share.finish_arrival();
        assert_eq!(share.active(), Slots::ALL - away);

        assert!(share.begin_arrival());
        share.finish_arrival();
        assert_eq!((share.active(), *controller.taken_over.lock()), (Slots::ALL, away));
    }
}
