//! The order in which ready keys are handed out.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::Priority;

/// So that none starves, every so-manyth turn goes to the key that has waited longest...
const TURNS_PER_ELDEST: u32 = 8;
/// ...provided that it has waited this long.
const STARVING_AFTER: Duration = Duration::from_secs(1);

/// First come, first served within each priority. A place is known by its ticket.
pub(super) struct Lanes<R> {
    lanes: BTreeMap<Priority, Lane<R>>,
    turns_since_eldest: u32,
}

struct Lane<R> {
    /// In the order of their tickets. A key that has left for another lane leaves `None`.
    places: VecDeque<(u64, Option<(R, Instant)>)>,
    occupied: usize,
}

impl<R> Lanes<R> {
    pub(super) fn new() -> Self {
        Self { lanes: BTreeMap::new(), turns_since_eldest: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub(super) fn depths(&self) -> impl Iterator<Item = (Priority, usize)> {
        self.lanes.iter().map(|(priority, lane)| (*priority, lane.occupied))
    }

    /// `ticket` must be higher than any before it.
    pub(super) fn push(&mut self, priority: Priority, ticket: u64, request: R, since: Instant) {
        let lane =
            self.lanes.entry(priority).or_insert(Lane { places: VecDeque::new(), occupied: 0 });
        lane.places.push_back((ticket, Some((request, since))));
        lane.occupied += 1;
    }

    /// Takes a key out of its place, and gives it with the time since when it was ready.
    pub(super) fn remove(&mut self, priority: Priority, ticket: u64) -> Option<(R, Instant)> {
        let lane = self.lanes.get_mut(&priority)?;
        let position = lane.places.binary_search_by_key(&ticket, |(ticket, _)| *ticket).ok()?;
        self.take(priority, position)
    }

    pub(super) fn pop(&mut self, now: Instant) -> Option<(R, Instant)> {
        let mut priority = *self.lanes.last_key_value()?.0;
        self.turns_since_eldest = self.turns_since_eldest.saturating_add(1);
        if self.turns_since_eldest >= TURNS_PER_ELDEST {
            let fronts = self.lanes.iter().filter_map(|(priority, lane)| {
                Some((lane.places.front()?.1.as_ref()?.1, *priority))
            });
            if let Some((_, eldest)) =
                fronts.min().filter(|(since, _)| now >= *since + STARVING_AFTER)
            {
                (priority, self.turns_since_eldest) = (eldest, 0);
            }
        }
        self.take(priority, 0)
    }

    fn take(&mut self, priority: Priority, position: usize) -> Option<(R, Instant)> {
        let lane = self.lanes.get_mut(&priority)?;
        let taken = lane.places.get_mut(position)?.1.take()?;
        lane.occupied -= 1;
        while lane.places.pop_front_if(|(_, place)| place.is_none()).is_some() {}
        if lane.occupied == 0 {
            self.lanes.remove(&priority);
        }
        Some(taken)
    }
}
