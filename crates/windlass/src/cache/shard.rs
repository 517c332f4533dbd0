//! Kinds of which a replica stores only its own part.
//!
//! The watch still brings every object, and a [`Sieve`] drops the others' by their header. A store
//! answers a read only if its sieve proves that nothing is missing; any other goes to the server.

use std::sync::Arc;

use windlass_wire::Header;

use super::change::{Delta, Deltas, Origin};
use super::doubt::Read;
use super::partition::State;
use super::{Cache, Informer, Record};
use crate::error::invalid;
use crate::object::Endpoint;
use crate::slot::{Slot, Slots};
use crate::{AsKey, Kind, Result};

/// Whose key decides which replica an object belongs to.
#[derive(Clone, Debug)]
pub(crate) enum Affinity {
    Own,
    /// That of its controller, if that is of this kind. Otherwise it belongs to none.
    Controller(Endpoint),
}

/// Tells the objects of some slots from the rest.
#[derive(Clone)]
pub(super) struct Sieve {
    affinity: Affinity,
    slots: Slots,
}

impl Affinity {
    pub(crate) fn slot_of(&self, record: &Record) -> Option<Slot> {
        let controller = |kind: &Kind| record.ties.controller().filter(|owner| owner.is(kind));
        self.slot(record.key.as_key(), |kind| controller(kind).map(|owner| owner.name.as_str()))
    }

    fn slot_in(&self, header: &Header<'_>) -> Option<Slot> {
        self.slot((&header.namespace, &header.name), |kind| {
            let owner = header.owners.iter().find(|owner| owner.controller)?;
            let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
            (owner.kind == kind.name() && group == kind.group()).then_some(&owner.name)
        })
    }

    fn slot<'a>(
        &self,
        key: (&str, &str),
        controller: impl FnOnce(&Kind) -> Option<&'a str>,
    ) -> Option<Slot> {
        let Self::Controller(owner) = self else { return Some(Slot::of(key)) };
        let namespace = if owner.namespaced { key.0 } else { "" };
        Some(Slot::of((namespace, controller(&owner.kind)?)))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Own, Self::Own) => true,
            (Self::Controller(a), Self::Controller(b)) => a.kind.same_objects(&b.kind),
            _ => false,
        }
    }
}

impl Sieve {
    pub(super) fn passes(&self, record: &Record) -> bool {
        self.affinity.slot_of(record).is_some_and(|slot| self.slots.contains(slot))
    }

    pub(super) fn passes_header(&self, header: &Header<'_>) -> bool {
        self.affinity.slot_in(header).is_some_and(|slot| self.slots.contains(slot))
    }
}

impl Cache {
    /// Makes the kinds that follow the shard hold `slots`. What is no longer wanted goes at once;
    /// what is new comes with the next list.
    pub(crate) fn hold(&self, slots: Slots) {
        *self.services().shard.write() = Some(slots);
        for informer in self.informers().iter().filter(|informer| informer.follows_shard()) {
            let partitions = informer.partitions.read().clone();
            partitions.iter().for_each(|p| informer.apply(p, |state| state.shed(slots)));
        }
    }

    /// Refuses a use of `kind` that needs other objects than those which follow the shard.
    /// `content_with` is the way of following, if any, that would serve it.
    pub(crate) fn check_shard(&self, kind: &Kind, content_with: Option<&Affinity>) -> Result<()> {
        let cause = match self.shared.config.options_for(kind).affinity {
            None => return Ok(()),
            Some(affinity) if content_with.is_some_and(|other| affinity.is(other)) => return Ok(()),
            Some(Affinity::Own) => {
                format!("{kind} follows the shard, so it can only be the primary kind of")
            }
            Some(Affinity::Controller(Endpoint { kind: owner, .. })) => {
                format!(
                    "{kind} follows the shard of {owner}, so it can only be owned by {owner} in"
                )
            }
        };
        let message = format!("{cause} a controller whose keys are divided among the replicas");
        Err(invalid(message))
    }
}

impl Informer {
    pub(super) fn follows_shard(&self) -> bool {
        self.options.affinity.is_some() && self.services.shard.read().is_some()
    }

    /// What a list that starts now is to keep; `None` for everything.
    pub(super) fn sieve(&self) -> Option<Box<Sieve>> {
        let affinity = self.options.affinity.clone()?;
        Some(Box::new(Sieve { affinity, slots: (*self.services.shard.read())? }))
    }

    /// Notes that the store was just filled through `sieve`, though slots may have left meanwhile.
    pub(super) fn filled_through(&self, sieve: Option<Box<Sieve>>, state: &mut State) -> Deltas {
        state.sieve = sieve;
        let held = *self.services.shard.read();
        held.map(|slots| state.shed(slots)).unwrap_or_default()
    }

    /// Whether the store shows that there is no object with `key`.
    pub(crate) fn lacks(&self, key: (&str, &str)) -> bool {
        self.partition(key.0).is_some_and(|partition| {
            let state = partition.state.read();
            state.holds(Read::One(key)) && state.store.table().get(key).is_none()
        })
    }
}

impl State {
    /// Whether every object that bears on `read` is stored here.
    pub(super) fn holds(&self, read: Read<'_>) -> bool {
        let Some(sieve) = &self.sieve else { return true };
        match (read, &sieve.affinity) {
            (Read::One(key), Affinity::Own) => sieve.slots.contains(Slot::of(key)),
            (Read::One(key), _) => self.store.table().get(key).is_some_and(|r| sieve.passes(r)),
            (Read::Many(query), Affinity::Controller(owner)) => {
                query.owner_slot.is_some_and(|(endpoint, slot)| {
                    sieve.slots.contains(slot)
                        && endpoint().is_some_and(|asked| asked.kind.same_objects(&owner.kind))
                })
            }
            (Read::Many(_) | Read::Expired, _) => false,
        }
    }

    /// Takes in a watch event. Another replica's deletion is told too, since its key may be about
    /// to change hands, and no list will show it then.
    pub(super) fn observe(&mut self, record: Record, deleted: bool) -> Deltas {
        self.doubts.observe(&record.key, record.version);
        if deleted || self.sieve.as_ref().is_none_or(|sieve| sieve.passes(&record)) {
            return self.store.observe(Arc::new(record), deleted);
        }
        // If it was ours, it has got another controller, which the last one must hear of.
        self.store.advance(record.version);
        let old = self.store.forget(&record.key);
        old.map(|old| Delta { old: Some(old), new: None, origin: Origin::Watch })
            .into_iter()
            .collect()
    }

    fn shed(&mut self, kept: Slots) -> Deltas {
        let Some(sieve) = self.sieve.as_mut().filter(|sieve| !(sieve.slots - kept).is_empty())
        else {
            return Deltas::new();
        };
        sieve.slots = sieve.slots & kept;
        let leaving: Vec<_> =
            self.store.all_watched().filter(|r| !sieve.passes(r)).cloned().collect();
        let forget = |old: Arc<Record>| {
            self.store.forget(&old.key);
            Delta { old: Some(old), new: None, origin: Origin::OutOfScope }
        };
        leaving.into_iter().map(forget).collect()
    }
}
