//! Checks the store, its overlay and its indexes against a plain model of a server.
//!
//! Our writes, other clients' writes, replies, watch events and lists are interleaved at random.
//! Whatever the order, a read is never older than a write that was answered, a listener can follow
//! the watch exactly, and in the end nothing of the overlay is left.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use proptest::prelude::*;

use super::change::Deltas;
use super::store::{ListStart, Store};
use super::table::{Search, Table, UserIndex};
use super::testing::{Sample, intake};
use super::{Intake, Record, Uid, Version};
use crate::{AsKey, Key, Query};

const NAMES: u32 = 4;

#[derive(Clone, Debug)]
enum Step {
    /// Creates or changes an object.
    Put {
        name: u32,
        colour: u8,
        owner: u8,
        ours: bool,
    },
    Delete {
        name: u32,
        ours: bool,
    },
    /// One of the replies that are on their way arrives.
    Reply(usize),
    Event,
    /// The watch breaks, and the server takes the snapshot for a list.
    StartList,
    FinishList,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        5 => (0..NAMES, 0..3u8, 0..2u8, any::<bool>())
            .prop_map(|(name, colour, owner, ours)| Step::Put { name, colour, owner, ours }),
        2 => (0..NAMES, any::<bool>()).prop_map(|(name, ours)| Step::Delete { name, ours }),
        4 => (0..4usize).prop_map(Step::Reply),
        4 => Just(Step::Event),
        1 => Just(Step::StartList),
        1 => Just(Step::FinishList),
    ];
    prop::collection::vec(step, 0..60)
}

/// A change as the server made it: the object's last state, and whether that was its end.
type Made = (Sample, bool);

struct World {
    intake: Intake,
    narrowed: bool,
    version: u64,
    server: BTreeMap<u32, Sample>,
    events: VecDeque<Made>,
    replies: Vec<Made>,
    list: Option<(Vec<Sample>, u64, ListStart)>,
    store: Store,
    /// Each answered write.
    answered: Vec<Made>,
    /// What a listener knows from the deltas alone.
    listener: BTreeMap<Key, Arc<Record>>,
    by_colour: Arc<UserIndex>,
}

impl World {
    fn new(narrowed: bool) -> Self {
        let values = |record: &Arc<Record>| {
            record.ties.label("colour").into_iter().chain(["any"]).map(Into::into).collect()
        };
        let mut world = Self {
            intake: intake(0),
            narrowed,
            version: 1,
            server: BTreeMap::new(),
            events: VecDeque::new(),
            replies: Vec::new(),
            list: None,
            store: Store::new(narrowed),
            answered: Vec::new(),
            listener: BTreeMap::new(),
            by_colour: Arc::new(UserIndex { name: "colour".into(), values: Box::new(values) }),
        };
        world.step(Step::StartList);
        world
    }

    fn selects(&self, sample: &Sample) -> bool {
        !self.narrowed || sample.colour != 2
    }

    fn change(&mut self, name: u32, new: Option<(u8, u8)>, ours: bool) {
        self.version += 1;
        let (version, old) = (self.version, self.server.remove(&name));
        let uid = old.map_or(version, |old| old.uid);
        let new =
            new.map(|(colour, owner)| Sample { uid, colour, owner, ..Sample::new(name, version) });
        self.server.extend(new.map(|new| (name, new)));
        let ended = old.map(|old| (Sample { version, ..old }, true));
        let stored = new.map(|new| (new, false));
        let seen = |made: Option<Made>| made.filter(|(sample, _)| self.selects(sample));
        let event = seen(stored).or(seen(ended));
        self.events.extend(event);
        self.replies.extend(stored.or(ended).filter(|_| ours));
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Put { name, colour, owner, ours } => {
                self.change(name, Some((colour, owner)), ours)
            }
            Step::Delete { name, ours } => self.change(name, None, ours),
            Step::Reply(which) if which < self.replies.len() => {
                let (sample, deleted) = self.replies.remove(which);
                let record = sample.record(&self.intake);
                if deleted {
                    self.store.bury(&record.key, record.uid);
                } else {
                    let selected = self.selects(&sample).then(|| record.clone());
                    self.store.learn(&record.key, record.version, selected);
                }
                self.answered.push((sample, deleted));
            }
            Step::Event if self.list.is_none() => {
                if let Some((sample, deleted)) = self.events.pop_front() {
                    let deltas = self.store.observe(sample.record(&self.intake), deleted);
                    self.listen(deltas);
                }
            }
            Step::StartList => {
                self.events.clear();
                let listed = self.server.values().filter(|sample| self.selects(sample)).copied();
                self.list = Some((listed.collect(), self.version, self.store.start_list()));
            }
            Step::FinishList => {
                if let Some((samples, version, start)) = self.list.take() {
                    let mut list = Table::default();
                    for sample in samples {
                        list.set(&Sample::key(sample.name), Some(sample.record(&self.intake)));
                    }
                    let deltas = self.store.replace(&list, Version::Number(version), start);
                    self.listen(deltas);
                }
            }
            Step::Reply(_) | Step::Event => {}
        }
    }

    fn listen(&mut self, deltas: Deltas) {
        for delta in deltas {
            let latest = delta.latest().clone();
            let known = self.listener.get(&latest.key);
            match &delta.new {
                Some(new) => {
                    let state = |record: &Arc<Record>| (record.uid, record.version);
                    assert_eq!(
                        delta.old.as_ref().map(state),
                        known.map(state),
                        "the true old state"
                    );
                    assert!(
                        known.is_none_or(|old| old.uid == new.uid),
                        "a new uid is a new object"
                    );
                    self.listener.insert(latest.key.clone(), latest);
                }
                None if known.is_some_and(|known| known.uid == latest.uid) => {
                    self.listener.remove(&latest.key);
                }
                None => {}
            }
        }
        assert_eq!(self.listener.len(), self.store.all_watched().count());
    }

    fn visible(&self, name: u32) -> Option<&Arc<Record>> {
        self.store.table().get(Sample::key(name).as_key())
    }

    fn check_own_writes(&self) {
        for &(write, deleted) in &self.answered {
            let (visible, uid) = (self.visible(write.name), Uid::new(&write.uid.to_string()));
            if deleted {
                assert!(visible.is_none_or(|record| record.uid != uid), "{write:?} is back");
            } else if let Some(record) = visible {
                assert!(record.version >= Version::Number(write.version), "{write:?} is undone");
            } else {
                let current = self.server.get(&write.name) == Some(&write);
                assert!(!(current && self.selects(&write)), "{write:?} is missing");
            }
        }
    }

    fn check_indexes(&mut self) {
        let mut owned = Query::all();
        owned.owner = Some("1".into());
        let queries = [
            Query::all(),
            Query::in_namespace("ns1"),
            Query::all().labels("colour in (0, 2)"),
            Query::in_namespace("ns0").labels("colour!=1"),
            Query::all().indexed("colour", "1"),
            Query::in_namespace("ns1").indexed("colour", "any").indexed("colour", "0"),
            owned,
        ];
        for query in &queries {
            let indexed = query.indexed.iter().map(|(_, value)| (self.by_colour.clone(), value));
            let search = Search { query, indexed: indexed.collect() };
            self.store.prepare(&search);
            let mut found = Vec::new();
            assert!(
                self.store
                    .table()
                    .search(&search, |record| found.push((record.key.clone(), record.version)))
            );

            let all = self.store.table().iter().filter(|record| search.matches(record));
            let mut expected: Vec<_> =
                all.map(|record| (record.key.clone(), record.version)).collect();
            expected.sort_by(|a, b| a.0.cmp(&b.0));
            assert_eq!(found, expected, "{query:?}");
        }
    }

    fn check_equals_server(&self) {
        for name in 0..NAMES {
            let expected = self.server.get(&name).filter(|sample| self.selects(sample));
            let expected = expected.map(|sample| Version::Number(sample.version));
            assert_eq!(self.visible(name).map(|record| record.version), expected);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn reads_follow_our_writes_and_end_equal_to_the_server(steps in steps(), narrowed: bool) {
        let clock = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        clock.unwrap().block_on(async {
            let mut world = World::new(narrowed);
            for (position, step) in steps.into_iter().enumerate() {
                world.step(step);
                world.check_own_writes();
                if position % 8 == 3 {
                    world.check_indexes();
                }
            }

            world.step(Step::FinishList);
            while !world.events.is_empty() || !world.replies.is_empty() {
                world.step(Step::Event);
                world.step(Step::Reply(0));
                world.check_own_writes();
            }
            world.check_equals_server();
            world.check_indexes();

            tokio::time::advance(std::time::Duration::from_secs(3600)).await;
            assert!(!world.store.sweep(), "a healthy watch owes nothing");
            assert_eq!(world.store.unconfirmed(), 0);
            world.check_equals_server();
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_watch_never_reports_calls_for_a_list() {
    let mut world = World::new(false);
    world.step(Step::FinishList);
    world.step(Step::Put { name: 0, colour: 0, owner: 0, ours: true });
    world.step(Step::Reply(0));
    assert!(!world.store.sweep());

    tokio::time::advance(std::time::Duration::from_secs(120)).await;
    assert!(world.store.sweep());
    assert!(world.visible(0).is_some(), "the write stays visible meanwhile");
}

#[test]
fn a_relist_ends_an_object_that_only_readers_had_seen() {
    let mut world = World::new(false);
    world.step(Step::FinishList);
    world.step(Step::Put { name: 0, colour: 0, owner: 0, ours: true });
    world.step(Step::Reply(0));

    let start = world.store.start_list();
    let deltas = world.store.replace(&Table::default(), Version::Number(9), start);
    assert!(matches!(&deltas[..], [delta] if delta.new.is_none()));
    assert!(world.visible(0).is_none());
}
