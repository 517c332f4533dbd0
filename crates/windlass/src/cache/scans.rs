//! Keeps a kind decoded for as long as it is listed whole again and again.
//!
//! Such a list needs the memory of all its objects anyway, and lists that overlap would each need
//! it again. So keeping them adds little to the peak, and saves nearly all of the time. While
//! nothing changes between them, the list itself is kept too.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Form;
use super::doubt::Read;
use super::informer::Informer;
use crate::{Object, Query, Result};

/// A shorter list is cheap, or fits the budget.
const SHORTEST_SCAN: usize = 100;
/// Scans that are further apart are not worth the memory between them.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Scans(Mutex<State>);

#[derive(Default)]
struct State {
    last: Option<Instant>,
    keeping: bool,
}

/// One state of a whole store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp(u64);

/// The state that was last listed whole, with the objects once it has been listed twice.
pub(super) type LastScan = Option<(Stamp, Option<Arc<dyn Any + Send + Sync>>)>;

impl State {
    fn goes_on(&self) -> bool {
        self.last.is_some_and(|last| last.elapsed() < LONGEST_PAUSE)
    }
}

impl Scans {
    /// Runs a scan, which is told whether to keep what it decodes.
    fn run<T>(&self, scan: impl FnOnce(bool) -> T) -> T {
        let keep = {
            let mut state = self.0.lock();
            let keep = state.goes_on();
            state.last = Some(Instant::now());
            keep
        };
        let result = scan(keep);
        let mut state = self.0.lock();
        (state.last, state.keeping) = (Some(Instant::now()), state.keeping || keep);
        result
    }

    /// True once after each series of scans.
    fn have_ended(&self) -> bool {
        let mut state = self.0.lock();
        !state.goes_on() && std::mem::take(&mut state.keeping)
    }
}

impl Informer {
    /// The store's state, if `query` asks for all of it and it can answer on the spot.
    pub(crate) fn stamp(&self, form: Form, query: &Query) -> Option<Stamp> {
        let everything = query.namespace.is_empty() && query.takes_whole_namespaces();
        let partition = everything.then(|| self.partition(""))??;
        let state = partition.state.read();
        state.answers(form, Read::Many(query)).then(|| Stamp(state.store.table().changes()))
    }

    /// The list that was made of this state before, if it was kept.
    pub(crate) fn repeat_scan<K: Object>(&self, stamp: Stamp) -> Option<Vec<Arc<K>>> {
        let (_, objects) = self.last_scan.lock().clone().filter(|(last, _)| *last == stamp)?;
        let objects = objects?.downcast::<Vec<Arc<K>>>().ok()?;
        self.scans.iter().for_each(|scans| scans.run(drop));
        Some(objects.to_vec())
    }

    /// Runs `decode` for a list of `length` objects, and tells it whether to keep them.
    pub(crate) fn decode_list<K: Object>(
        &self,
        length: usize,
        stamp: Option<Stamp>,
        decode: impl FnOnce(bool) -> Result<Vec<Arc<K>>>,
    ) -> Result<Vec<Arc<K>>> {
        let stored = || -> usize {
            self.partitions.read().iter().map(|p| p.state.read().store.table().len()).sum()
        };
        let (kept, objects) = match &self.scans {
            _ if length < SHORTEST_SCAN => return decode(false),
            Some(scans) if length >= stored() / 2 => scans.run(|keep| (keep, decode(keep))),
            _ => (self.options.keep_decoded == Some(true), decode(false)),
        };
        let objects = objects?;
        if let Some(stamp) = stamp.filter(|_| objects.len() == length) {
            let again =
                kept && self.last_scan.lock().as_ref().is_some_and(|(last, _)| *last == stamp);
            self.set_last_scan(Some((stamp, again.then(|| Arc::new(objects.clone()) as _))));
        }
        Ok(objects)
    }

    fn set_last_scan(&self, scan: LastScan) {
        let earlier = std::mem::replace(&mut *self.last_scan.lock(), scan);
        drop(earlier); // Outside the lock: it may hold the last copy of many objects.
    }

    /// Frees the list that was kept, and the objects too if the scans have ended.
    pub(super) fn tidy_scans(&self) {
        self.set_last_scan(None);
        if self.scans.as_ref().is_some_and(Scans::have_ended) {
            for partition in self.partitions.read().clone() {
                let records: Vec<_> =
                    partition.state.read().store.table().iter().cloned().collect();
                records.iter().for_each(|record| record.forget_decoded());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn objects_are_kept_from_the_second_scan_until_a_pause() {
        let scans = Scans::default();
        let keeps = || scans.run(|keep| keep);
        assert!(!keeps());
        advance(LONGEST_PAUSE).await;
        assert!(!scans.have_ended() && !keeps());

        advance(LONGEST_PAUSE / 2).await;
        assert!(keeps() && !scans.have_ended());

        advance(LONGEST_PAUSE).await;
        assert!(scans.have_ended());
        assert!(!scans.have_ended() && !keeps());
    }
}
