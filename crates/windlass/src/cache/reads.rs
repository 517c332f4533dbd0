//! Answering reads from an informer, and from the server wherever its store cannot be trusted.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::doubt::{Edition, Read};
use super::fetch::Page;
use super::informer::Informer;
use super::partition::Partition;
use super::table::Search;
use super::{Form, Record, Version};
use crate::error::invalid;
use crate::{Backoff, Error, Exponential, FieldSelector, Key, Query, Result};

/// Past this many doubts, one list of the partition costs less than a request for each.
const MAX_SETTLED_BY_NAME: usize = 16;
const POLLING: Exponential = Exponential::new(Duration::from_millis(100), Duration::from_secs(2));

impl Informer {
    pub(super) fn partition(&self, namespace: &str) -> Option<Arc<Partition>> {
        find(&self.partitions.read(), namespace).cloned()
    }

    /// Whether the objects of `namespace` are watched. All namespaces means those that are.
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        let partitions = self.partitions.read();
        self.endpoint().is_some()
            && (namespace.is_empty() || find(&partitions, namespace).is_some())
    }

    /// Whether a selector hides some objects of `namespace`.
    pub(crate) fn is_narrowed(&self, namespace: &str) -> bool {
        self.partitions_of(namespace).iter().any(|partition| partition.scope.has_selector())
    }

    /// Whether a listener can count on hearing of every object in `namespace`, which is watched.
    pub(crate) fn tells_all_of(&self, namespace: &str) -> bool {
        !self.is_narrowed(namespace) && !self.has_changing_namespaces() && !self.follows_shard()
    }

    /// Answers a get on the spot, unless [`Informer::get`] would have to wait or ask.
    pub(crate) fn peek<T>(
        &self,
        form: Form,
        key: (&str, &str),
        answer: impl FnOnce(Option<&Arc<Record>>) -> T,
    ) -> Option<T> {
        let partitions;
        let partition = match self.everywhere.get() {
            Some(partition) => partition,
            None => {
                partitions = self.partitions.read();
                let partition = find(&partitions, key.0)?;
                if partition.scope.namespace.is_empty() {
                    self.everywhere.get_or_init(|| partition.clone());
                }
                partition
            }
        };
        let state = partition.state.read();
        state.answers(form, Read::One(key)).then(|| answer(state.store.table().get(key)))
    }

    /// The object as the server sent it, if an open watch vouches for it.
    pub(crate) fn peek_current(&self, form: Form, key: (&str, &str)) -> Option<Arc<Record>> {
        let following = self.partition(key.0)?.state.read().following;
        let record = self.peek(form, key, |record| record.cloned())??;
        (following && !record.codec.transformed).then_some(record)
    }

    pub(crate) async fn get(&self, form: Form, key: (&str, &str)) -> Result<Option<Arc<Record>>> {
        // A namespace may have left since the caller found it covered.
        let partition = self.partition(key.0);
        if let Some(partition) = &partition
            && self.make_current(partition, form, Read::One(key)).await?
            && let state = partition.state.read()
            && state.holds(Read::One(key))
        {
            return Ok(state.store.table().get(key).cloned());
        }
        self.services.count_live_read(self.kind(), "get");
        let scope = partition.map_or_else(Query::all, |partition| partition.scope.clone());
        Ok(self.ask_for(&scope, key).await?.0)
    }

    /// Visits the matches in the order of their keys. `visit` runs under the store's lock.
    pub(crate) async fn list(
        &self,
        form: Form,
        query: &Query,
        visit: &mut (dyn FnMut(&Arc<Record>) + Send),
    ) -> Result<()> {
        let search = self.search(query)?;
        if self.has_changing_namespaces() && query.namespace.is_empty() {
            Box::pin(self.know_namespaces()).await?;
        }
        let partitions = self.partitions_of(&query.namespace);
        if partitions.is_empty() && !query.namespace.is_empty() {
            return Box::pin(self.list_live(&Query::all(), &search, visit)).await;
        }
        for partition in partitions {
            let current = self.make_current(&partition, form, Read::Many(query)).await?;
            if !(current && partition.search(&search, visit)) {
                Box::pin(self.list_live(&partition.scope, &search, visit)).await?;
            }
        }
        Ok(())
    }

    async fn list_live(
        &self,
        scope: &Query,
        search: &Search<'_>,
        visit: &mut (dyn FnMut(&Arc<Record>) + Send),
    ) -> Result<()> {
        self.services.count_live_read(self.kind(), "list");
        let mut scope = scope.clone().selected_by(search.query);
        scope.namespace = scope.namespace.max(search.query.namespace.clone());
        let mut found = Vec::new();
        let keep = |record| found.extend(Some(Arc::new(record)).filter(|r| search.matches(r)));
        self.fetch(&scope).list(Page::default(), None, keep).await?;
        found.sort_by(|a, b| a.key.cmp(&b.key));
        found.iter().for_each(visit);
        Ok(())
    }

    pub(crate) fn search<'a>(&self, query: &'a Query) -> Result<Search<'a>> {
        let indexed = query.indexed.iter().map(|(name, value)| {
            let index = self.indexes.read().iter().find(|index| index.name == *name).cloned();
            Ok((index.ok_or_else(|| unknown_index(self.kind(), name))?, value))
        });
        Ok(Search { query, indexed: indexed.collect::<Result<_>>()? })
    }

    fn partitions_of(&self, namespace: &str) -> smallvec::SmallVec<[Arc<Partition>; 1]> {
        match namespace {
            "" => self.partitions.read().iter().cloned().collect(),
            namespace => self.partition(namespace).into_iter().collect(),
        }
    }

    /// Gives whether the store can now answer `read`.
    async fn make_current(
        &self,
        partition: &Partition,
        form: Form,
        read: Read<'_>,
    ) -> Result<bool> {
        {
            let state = partition.state.read();
            if state.serves(form) && state.doubts.is_empty() {
                return Ok(true);
            }
        }
        Box::pin(async {
            self.require(form);
            self.wait_until(|| {
                !self.services.is_running() || !partition.state.read().is_starting()
            })
            .await;
            self.settle(partition, read).await?;
            Ok(partition.state.read().serves(form))
        })
        .await
    }

    /// Asks the server about each doubtful write that could affect `read`.
    pub(super) async fn settle(&self, partition: &Partition, read: Read<'_>) -> Result<()> {
        let mut doubts = partition.state.read().doubts.affecting(read);
        let mut rounds = 0;
        while !doubts.is_empty() {
            if rounds > 0 {
                sleep(POLLING.delay(rounds)).await;
            }
            rounds += 1;
            self.services.count_live_read(self.kind(), "settle");
            let asked = Instant::now();
            let answers = self.ask_about(partition, &doubts).await?;

            let state = &mut *partition.state.write();
            for ((key, edition), (found, now)) in doubts.iter().zip(answers) {
                state.doubts.answer(key, *edition, asked, found.as_deref());
                state.learn(key, found.as_ref().map_or(now, |record| record.version), found);
            }
            doubts = state.doubts.affecting(read);
            doubts.retain(|(key, _)| state.doubts.holds_back(key, read));
        }
        Ok(())
    }

    async fn ask_about(
        &self,
        partition: &Partition,
        doubts: &[(Key, Edition)],
    ) -> Result<Vec<Answer>> {
        if doubts.len() <= MAX_SETTLED_BY_NAME {
            let keys = doubts.iter().map(|(key, _)| (key.namespace(), key.name()));
            let answers: Vec<_> = keys.map(|key| self.ask_for(&partition.scope, key)).collect();
            return try_join_all(answers).await;
        }
        let mut found: HashMap<_, _> = doubts.iter().map(|(key, _)| (key.clone(), None)).collect();
        let keep = |record: Record| {
            if let Some(slot) = found.get_mut(&record.key) {
                *slot = Some(Arc::new(record));
            }
        };
        let list = self.fetch(&partition.scope).list(Page::default(), None, keep).await?;
        let now = Version::new(&list.resource_version);
        Ok(doubts.iter().map(|(key, _)| (found.remove(key).flatten(), now)).collect())
    }

    /// A list rather than a get: it applies the watch's selectors, and dates an absence.
    async fn ask_for(&self, scope: &Query, (namespace, name): (&str, &str)) -> Result<Answer> {
        let mut scope = scope.clone().fields(FieldSelector::equals("metadata.name", name)?);
        scope.namespace = namespace.into();
        let mut found = None;
        let keep = |record| found = Some(Arc::new(record));
        let list = self.fetch(&scope).list(Page::default(), None, keep).await?;
        Ok((found, Version::new(&list.resource_version)))
    }
}

impl Partition {
    /// Visits the matches, unless the store lacks some because they are another replica's.
    fn search(&self, search: &Search<'_>, visit: &mut (dyn FnMut(&Arc<Record>) + Send)) -> bool {
        let read = Read::Many(search.query);
        let state = self.state.read();
        let holds = state.holds(read);
        if !holds || state.store.table().search(search, &mut *visit) {
            return holds;
        }
        drop(state);
        let mut state = self.state.write();
        state.store.prepare(search);
        state.holds(read) && state.store.table().search(search, visit)
    }
}

/// An object, if it exists, and the version at which that was so.
type Answer = (Option<Arc<Record>>, Version);

fn find<'a>(partitions: &'a [Arc<Partition>], namespace: &str) -> Option<&'a Arc<Partition>> {
    if let [only] = partitions
        && only.scope.namespace.is_empty()
    {
        return Some(only);
    }
    let position = partitions.binary_search_by(|p| p.scope.namespace.as_str().cmp(namespace));
    partitions.get(position.ok()?)
}

pub(crate) fn unknown_index(kind: &crate::Kind, name: &str) -> Error {
    let message = format!("{kind} has no index called {name:?}; add it with Cache::index");
    invalid(message)
}
