//! Records by key, with indexes that are built when a query first needs them.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::{SmallVec, smallvec};
use smol_str::SmolStr;

use super::{Record, Uid};
use crate::{AsKey, Key, Query};

/// Selectors may come from users' objects, and each index slows every event.
const MAX_LABEL_INDEXES: usize = 16;
/// So few candidates are quicker to check than a further index is to keep.
const SHORT: usize = 1000;
const BATCH: usize = 32;

/// A user's index: a name, and the values under which an object is found.
pub(crate) struct UserIndex {
    pub(crate) name: SmolStr,
    pub(crate) values: Box<IndexValues>,
}

type IndexValues = dyn Fn(&Arc<Record>) -> Vec<SmolStr> + Send + Sync;

/// A query with its user indexes looked up.
pub(crate) struct Search<'a> {
    pub(crate) query: &'a Query,
    pub(crate) indexed: Vec<(Arc<UserIndex>, &'a SmolStr)>,
}

impl Search<'_> {
    /// Judges a record that is in no table.
    pub(crate) fn matches(&self, record: &Arc<Record>) -> bool {
        record.matches(self.query)
            && self.indexed.iter().all(|(index, value)| (index.values)(record).contains(value))
    }
}

#[derive(Default)]
pub(crate) struct Table {
    records: HashTable<Arc<Record>>,
    hasher: RandomState,
    indexes: Vec<Index>,
    bytes: usize,
    changes: u64,
}

enum By {
    /// One bucket with everything, whose order also serves each namespace.
    Key,
    Owner,
    Label(SmolStr),
    /// Remembers each object's values, since finding them again would mean decoding it again.
    User(Arc<UserIndex>, HashMap<Key, Vec<SmolStr>>),
}

/// Buckets go by the hash of a value, so what they yield is checked against the query.
struct Index {
    by: By,
    buckets: HashMap<u64, BTreeSet<ByKey>>,
}

type Hashes = SmallVec<[u64; 2]>;
type Buckets<'a> = SmallVec<[&'a BTreeSet<ByKey>; 1]>;

impl Table {
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows at least whenever a record comes, goes or is replaced.
    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.records.iter()
    }

    pub(crate) fn get(&self, key: (&str, &str)) -> Option<&Arc<Record>> {
        self.records.find(self.hasher.hash_one(key), |record| record.key.as_key() == key)
    }

    /// Makes `record` the one under `key`, and gives the one that was there.
    pub(crate) fn set(&mut self, key: &Key, record: Option<Arc<Record>>) -> Option<Arc<Record>> {
        let Self { records, hasher, indexes, bytes, changes } = self;
        *changes += 1;
        let hash = hasher.hash_one(key.as_key());
        let old = records.find_entry(hash, |record| record.key == *key).ok();
        let old = old.map(|entry| entry.remove().0);
        if let Some(old) = &old {
            *bytes -= old.footprint();
            indexes.iter_mut().for_each(|index| index.remove(old, hasher));
        }
        if let Some(new) = record {
            *bytes += new.footprint();
            indexes.iter_mut().for_each(|index| index.insert(&new, hasher));
            records.insert_unique(hash, new, |record| hasher.hash_one(record.key.as_key()));
        }
        old
    }

    /// Gives back the room of objects that have gone.
    pub(crate) fn shrink(&mut self) {
        let Self { records, hasher, indexes, .. } = self;
        records.shrink_to(2 * records.len(), |record| hasher.hash_one(record.key.as_key()));
        for Index { by, buckets } in indexes {
            buckets.shrink_to(2 * buckets.len());
            if let By::User(_, values) = by {
                values.shrink_to(2 * values.len());
            }
        }
    }

    /// Builds the indexes that [`Table::search`] wants for `search`.
    pub(crate) fn prepare(&mut self, search: &Search<'_>) {
        loop {
            let Err(by) = self.plan(search) else { return };
            let mut index = Index { by, buckets: HashMap::default() };
            self.records.iter().for_each(|record| index.insert(record, &self.hasher));
            self.indexes.push(index);
        }
    }

    /// Visits the matches in the order of their keys. Gives false if the table is not prepared.
    pub(crate) fn search(&self, search: &Search<'_>, mut visit: impl FnMut(&Arc<Record>)) -> bool {
        let Ok(buckets) = self.plan(search) else { return false };
        let query = search.query;
        let unfiltered = query.takes_whole_namespaces();
        let first = Key::new(&query.namespace, "");
        let candidates = buckets.iter().flat_map(|bucket| {
            let records = bucket.range::<Key, _>(&first..).map(|ByKey(record)| record);
            records
                .take_while(|r| query.namespace.is_empty() || query.namespace == r.key.namespace())
        });
        let mut matches = candidates.filter(|record| {
            unfiltered || record.matches(query) && self.has_values(&record.key, search)
        });
        if buckets.len() > 1 {
            let mut merged: Vec<_> = matches.collect();
            merged.sort_by(|a, b| a.key.cmp(&b.key));
            merged.dedup_by_key(|record| Arc::as_ptr(record));
            merged.into_iter().for_each(visit);
        } else {
            // Fetching a batch of records from memory takes little longer than fetching one.
            let mut batch = SmallVec::<[_; BATCH]>::new();
            while let Some(first) = matches.next() {
                batch.push(first);
                batch.extend(matches.by_ref().take(BATCH - 1));
                batch.iter().for_each(|record| record.prefetch());
                batch.drain(..).for_each(&mut visit);
            }
        }
        true
    }

    /// The smallest set of buckets that holds every match, or an index that is still missing.
    fn plan(&self, search: &Search<'_>) -> Result<Buckets<'_>, By> {
        let find = |is: &dyn Fn(&By) -> bool| self.indexes.iter().find(|index| is(&index.by));
        let hash = |value: &SmolStr| self.hasher.hash_one(value.as_str());
        let mut choices = SmallVec::<[(&Index, Hashes); 2]>::new();

        for (user, value) in &search.indexed {
            let index = find(&|by| matches!(by, By::User(other, _) if Arc::ptr_eq(other, user)));
            let index = index.ok_or_else(|| By::User(user.clone(), HashMap::default()))?;
            choices.push((index, smallvec![hash(value)]));
        }
        if let Some(uid) = &search.query.owner {
            let index = find(&|by| matches!(by, By::Owner)).ok_or(By::Owner)?;
            choices.push((index, smallvec![self.hasher.hash_one(Uid::new(uid))]));
        }
        let is_short =
            |(index, hashes): &(&Index, Hashes)| size(&index.buckets_of(hashes)) <= SHORT;
        if !choices.iter().any(is_short) {
            let labelled = self.indexes.iter().filter(|index| matches!(index.by, By::Label(_)));
            let room = labelled.count() < MAX_LABEL_INDEXES;
            for (key, values) in search.query.labels.lookups() {
                match find(&|by| matches!(by, By::Label(other) if other == key)) {
                    Some(index) => choices.push((index, values.iter().map(hash).collect())),
                    None if room => return Err(By::Label(key.clone())),
                    None => {}
                }
            }
        }
        if choices.is_empty() {
            choices.push((find(&|by| matches!(by, By::Key)).ok_or(By::Key)?, smallvec![0]));
        }

        let choices = choices.iter().map(|(index, hashes)| index.buckets_of(hashes));
        Ok(choices.min_by_key(|buckets| size(buckets)).unwrap_or_default())
    }

    fn has_values(&self, key: &Key, search: &Search<'_>) -> bool {
        search.indexed.iter().all(|(user, value)| {
            self.indexes.iter().any(|index| match &index.by {
                By::User(other, values) if Arc::ptr_eq(other, user) => {
                    values.get(key).is_some_and(|values| values.contains(value))
                }
                _ => false,
            })
        })
    }
}

fn size(buckets: &Buckets<'_>) -> usize {
    buckets.iter().map(|bucket| bucket.len()).sum()
}

impl Index {
    fn buckets_of(&self, hashes: &Hashes) -> Buckets<'_> {
        hashes.iter().filter_map(|hash| self.buckets.get(hash)).collect()
    }

    fn insert(&mut self, record: &Arc<Record>, hasher: &RandomState) {
        if let By::User(user, values) = &mut self.by {
            let found = (user.values)(record);
            if !found.is_empty() {
                values.insert(record.key.clone(), found);
            }
        }
        for hash in self.hashes(record, hasher) {
            self.buckets.entry(hash).or_default().insert(ByKey(record.clone()));
        }
    }

    fn remove(&mut self, record: &Record, hasher: &RandomState) {
        for hash in self.hashes(record, hasher) {
            if let Some(bucket) = self.buckets.get_mut(&hash)
                && bucket.remove(&record.key)
                && bucket.is_empty()
            {
                self.buckets.remove(&hash);
            }
        }
        if let By::User(_, values) = &mut self.by {
            values.remove(&record.key);
        }
    }

    fn hashes(&self, record: &Record, hasher: &RandomState) -> Hashes {
        let ties = &record.ties;
        match &self.by {
            By::Key => smallvec![0],
            By::Owner => ties.controller().iter().map(|owner| hasher.hash_one(owner.uid)).collect(),
            By::Label(key) => ties.label(key).iter().map(|&value| hasher.hash_one(value)).collect(),
            By::User(_, values) => {
                let values = values.get(&record.key).into_iter().flatten();
                values.map(|value| hasher.hash_one(value.as_str())).collect()
            }
        }
    }
}

struct ByKey(Arc<Record>);

impl Borrow<Key> for ByKey {
    fn borrow(&self) -> &Key {
        &self.0.key
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key.cmp(&other.0.key)
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for ByKey {}
