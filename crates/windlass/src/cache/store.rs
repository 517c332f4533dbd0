//! What readers see of one watch: its events, overlaid with our own writes. No I/O.
//!
//! `table` always holds what a reader should see, so reads and indexes know nothing of the overlay.
//! For the few keys where that differs from what the watch last said, a mask remembers both.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::change::{Delta, Deltas, Origin};
use super::table::{Search, Table};
use super::{Record, Uid, Version};
use crate::{AsKey, Key};

/// How long a healthy watch may take to confirm a write.
const MAX_UNCONFIRMED: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Store {
    table: Table,
    /// The watch has reported everything up to this version.
    watermark: Option<Version>,
    masks: HashMap<Key, Mask>,
    /// Objects that we deleted and the watch may still report. A uid is never used again.
    tombstones: HashMap<Uid, (Key, Learned)>,
    /// Counts what was learned, to tell what a list already includes.
    ticks: u64,
    /// Whether a selector applies, so that a DELETED event need not be the object's last.
    narrowed: bool,
}

struct Mask {
    watched: Option<Arc<Record>>,
    ahead: Option<Ahead>,
}

/// A state that we know of and the watch has yet to reach.
struct Ahead {
    version: Version,
    /// `None` if the object is absent, or outside the selector.
    record: Option<Arc<Record>>,
    learned: Learned,
}

#[derive(Clone, Copy)]
struct Learned {
    tick: u64,
    at: Instant,
}

/// Marks the moment before a list was asked for.
#[derive(Clone, Copy)]
pub(super) struct ListStart(u64);

impl Store {
    pub(super) fn new(narrowed: bool) -> Self {
        Self { narrowed, ..Self::default() }
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn prepare(&mut self, search: &Search<'_>) {
        self.table.prepare(search);
    }

    pub(super) fn watermark(&self) -> Option<Version> {
        self.watermark
    }

    pub(super) fn has_reached(&self, version: Version) -> bool {
        self.watermark.is_some_and(|watermark| watermark >= version)
    }

    /// What the watch last said of `key`.
    pub(super) fn watched(&self, key: &Key) -> Option<&Arc<Record>> {
        match self.masks.get(key) {
            Some(mask) => mask.watched.as_ref(),
            None => self.table.get(key.as_key()),
        }
    }

    pub(super) fn all_watched(&self) -> impl Iterator<Item = &Arc<Record>> {
        let unmasked = self.table.iter().filter(|record| !self.masks.contains_key(&record.key));
        unmasked.chain(self.masks.values().filter_map(|mask| mask.watched.as_ref()))
    }

    /// The states that we know of and the watch has yet to reach.
    pub(super) fn replies(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.masks.values().filter_map(|mask| mask.ahead.as_ref()?.record.as_ref())
    }

    /// Takes in a watch event.
    pub(super) fn observe(&mut self, record: Arc<Record>, deleted: bool) -> Deltas {
        let mut deltas = Deltas::new();
        self.advance(record.version);
        if deleted && !self.narrowed {
            self.tombstones.remove(&record.uid);
        }
        let ahead = self.masks.get(&record.key).and_then(|mask| mask.ahead.as_ref());
        if let Some(reply) = ahead.and_then(|ahead| ahead.record.as_ref()) {
            record.succeed(reply);
        }
        let old = self.set_watched(&record.key, (!deleted).then(|| record.clone()));
        if deleted {
            deltas.push(Delta { old: Some(record), new: None, origin: Origin::Watch });
        } else {
            Delta::between(old, record, Origin::Watch, &mut deltas);
        }
        deltas
    }

    /// Stops holding what the watch said of `key`, and gives that.
    pub(super) fn forget(&mut self, key: &Key) -> Option<Arc<Record>> {
        self.set_watched(key, None)
    }

    /// Takes in a bookmark.
    pub(super) fn advance(&mut self, version: Version) {
        if !self.has_reached(version) {
            self.watermark = Some(version);
        }
    }

    /// Takes in that versions start over, so that later writes count as ahead of the watch again.
    pub(super) fn rewind(&mut self) {
        self.watermark = self.watermark.and(Some(Version::Number(0)));
    }

    pub(super) fn start_list(&self) -> ListStart {
        ListStart(self.ticks)
    }

    /// Takes in a complete, consistent list, and gives what the watch missed.
    ///
    /// What was learned before the list started is in the list, whatever its version says: that
    /// also clears up after an etcd that was rewound.
    pub(super) fn replace(&mut self, list: &Table, version: Version, start: ListStart) -> Deltas {
        let origin = if self.watermark.is_none() { Origin::FirstList } else { Origin::Relist };
        let listed = |record: &Record| list.get(record.key.as_key());
        let mut deltas = Deltas::new();
        self.watermark = Some(version);
        self.tombstones.retain(|_, (_, learned)| learned.tick > start.0);

        let included =
            |ahead: &mut Ahead| ahead.learned.tick <= start.0 || ahead.version <= version;
        for mask in self.masks.values_mut() {
            // Readers saw this object, so its end must be told although no watch ever saw it.
            if let Some(seen) = mask.ahead.take_if(included).and_then(|ahead| ahead.record)
                && [listed(&seen), mask.watched.as_ref()]
                    .iter()
                    .flatten()
                    .all(|r| r.uid != seen.uid)
            {
                deltas.push(Delta { old: Some(seen), new: None, origin: Origin::Relist });
            }
        }
        let gone: Vec<_> =
            self.all_watched().filter(|old| listed(old).is_none()).cloned().collect();
        for old in gone {
            self.set_watched(&old.key, None);
            deltas.push(Delta { old: Some(old), new: None, origin });
        }
        for new in list.iter() {
            if !self.watched(&new.key).is_some_and(|old| Arc::ptr_eq(old, new)) {
                let old = self.set_watched(&new.key, Some(new.clone()));
                Delta::between(old, new.clone(), origin, &mut deltas);
            }
        }
        self.refresh_masks();
        deltas
    }

    /// Takes in the state of `key` at `version`, from a write's reply or from asking the server.
    pub(super) fn learn(&mut self, key: &Key, version: Version, record: Option<Arc<Record>>) {
        let ahead = self.masks.get(key).and_then(|mask| mask.ahead.as_ref());
        if self.has_reached(version) || ahead.is_some_and(|ahead| ahead.version >= version) {
            return;
        }
        let ahead = Some(Ahead { version, record, learned: self.now() });
        let watched = self.watched(key).cloned();
        self.show(key, Mask { watched, ahead });
    }

    /// Takes in that the object with `uid` no longer exists.
    pub(super) fn bury(&mut self, key: &Key, uid: Uid) {
        let learned = self.now();
        self.tombstones.insert(uid, (key.clone(), learned));
        let watched = self.watched(key).cloned();
        self.set_watched(key, watched);
    }

    /// Drops what no event will ever clear. Gives true if the watch owes an event for too long.
    pub(super) fn sweep(&mut self) -> bool {
        let old = |learned: &Learned| learned.at.elapsed() >= MAX_UNCONFIRMED;
        let mut overdue = false;
        for Mask { watched, ahead } in self.masks.values_mut() {
            if ahead.as_ref().is_some_and(|ahead| old(&ahead.learned)) {
                let hides_nothing = |ahead: &mut Ahead| ahead.record.is_none() && watched.is_none();
                overdue |= ahead.take_if(hides_nothing).is_none();
            }
        }
        self.tombstones.retain(|uid, (key, learned)| {
            let watched = self.masks.get(key).and_then(|mask| mask.watched.as_ref());
            let hides = watched.is_some_and(|watched| watched.uid == *uid);
            overdue |= hides && old(learned);
            hides || !old(learned)
        });
        self.refresh_masks();
        self.table.shrink();
        self.masks.shrink_to_fit();
        self.tombstones.shrink_to_fit();
        overdue
    }

    /// How many of our writes await the watch.
    pub(super) fn unconfirmed(&self) -> usize {
        self.masks.len() + self.tombstones.len()
    }

    fn now(&mut self) -> Learned {
        self.ticks += 1;
        Learned { tick: self.ticks, at: Instant::now() }
    }

    fn set_watched(&mut self, key: &Key, new: Option<Arc<Record>>) -> Option<Arc<Record>> {
        match self.masks.remove(key) {
            Some(Mask { watched, ahead }) => {
                self.show(key, Mask { watched: new, ahead });
                watched
            }
            None => self.show(key, Mask { watched: new, ahead: None }),
        }
    }

    fn refresh_masks(&mut self) {
        for (key, mask) in std::mem::take(&mut self.masks) {
            self.show(&key, mask);
        }
    }

    /// Puts what readers should see of `key` in the table, and gives what they saw before.
    fn show(&mut self, key: &Key, mut mask: Mask) -> Option<Arc<Record>> {
        mask.ahead.take_if(|ahead| self.has_reached(ahead.version));
        let newest = mask.ahead.as_ref().map_or(&mask.watched, |ahead| &ahead.record);
        let buried =
            newest.as_ref().is_some_and(|record| self.tombstones.contains_key(&record.uid));
        let visible = newest.clone().filter(|_| !buried);
        if buried || mask.ahead.is_some() {
            self.masks.insert(key.clone(), mask);
        }
        self.table.set(key, visible)
    }
}
