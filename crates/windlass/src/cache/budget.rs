//! The limit on memory spent on decoded objects.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Record;

/// Objects that nobody has asked for twice get at most this part of the budget.
const UNPROVEN_SHARE: usize = 4;

/// Evicts by the clock algorithm: oldest first, but what was read again gets another round. So a
/// hot read takes no shared lock.
///
/// Most states of most objects are read once. Freeing such an object at once costs far less than
/// freeing it later, when it has left the processor's caches. So an object displaces others only
/// if it was decoded before, so lately that it could still have been here.
pub(crate) struct Budget {
    limit: usize,
    ring: Mutex<Ring>,
}

#[derive(Default)]
struct Ring {
    entries: VecDeque<(Weak<Record>, usize)>,
    used: usize,
    /// The size of all that was ever decoded, in KiB. It may wrap around.
    clock: u32,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, ring: Mutex::default() }
    }

    /// Notes that `record` was decoded to `size` bytes, and calls `keep` if that is worth keeping.
    /// Another read may be `expected`, which counts as much as an earlier one.
    pub(crate) fn offer(
        &self,
        record: &Arc<Record>,
        size: usize,
        expected: bool,
        keep: impl FnOnce() -> bool,
    ) {
        let mut ring = self.ring.lock();
        ring.clock = ring.clock.wrapping_add(size.div_ceil(1024) as u32).max(1);
        let before = record.decoded_at.swap(ring.clock, Relaxed);
        let lately = before != 0 && ring.clock.wrapping_sub(before) as usize <= self.limit / 1024;
        let proven = expected || lately;
        if !proven {
            ring.drop_one_gone();
        }
        let fits = match proven {
            true => size <= self.limit,
            false => ring.used + size <= self.limit / UNPROVEN_SHARE,
        };
        if !fits || !keep() {
            return;
        }
        let evicted = ring.shrink_to(self.limit - size);
        ring.used += size;
        ring.entries.push_back((Arc::downgrade(record), size));
        drop(ring);
        evicted.iter().for_each(|record| record.forget_decoded());
    }
}

impl Ring {
    /// Looks at one entry, and takes back its room if its state has left the store.
    fn drop_one_gone(&mut self) {
        match self.entries.pop_front() {
            Some((gone, size)) if gone.strong_count() == 0 => self.used -= size,
            entry => self.entries.extend(entry),
        }
    }

    fn shrink_to(&mut self, room: usize) -> SmallVec<[Arc<Record>; 4]> {
        let (mut evicted, mut reprieves) = (SmallVec::new(), self.entries.len());
        while self.used > room
            && let Some((oldest, size)) = self.entries.pop_front()
        {
            match oldest.upgrade() {
                Some(hot) if reprieves > 0 && hot.reread.swap(false, Relaxed) => {
                    reprieves -= 1;
                    self.entries.push_back((oldest, size));
                }
                cold => {
                    self.used -= size;
                    evicted.extend(cold);
                }
            }
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::super::testing::{self, Sample};
    use super::*;

    fn records(count: u32) -> Vec<Arc<Record>> {
        let intake = testing::intake(40_000);
        (0..count).map(|n| Sample::new(n, 1).record(&intake)).collect()
    }

    fn read(record: &Arc<Record>) -> Arc<ConfigMap> {
        record.read().unwrap()
    }

    fn kept(records: &[Arc<Record>]) -> usize {
        records.iter().filter_map(|record| record.already_decoded::<ConfigMap>()).count()
    }

    #[test]
    fn passes_over_more_objects_than_fit_displace_nothing() {
        let records = records(200);
        records.iter().for_each(|record| drop(read(record)));
        let first_few = kept(&records);
        assert!((1..10).contains(&first_few), "{first_few}");

        records.iter().for_each(|record| drop(read(record)));
        assert_eq!((kept(&records), kept(&records[..first_few])), (first_few, first_few));
    }

    #[test]
    fn objects_that_are_read_again_stay_within_the_limit_and_spare_the_hot_one() {
        let records = records(200);
        let hot = read(&records[0]);
        for record in &records[1..] {
            read(record);
            assert!(Arc::ptr_eq(&read(record), &read(record)));
            assert!(Arc::ptr_eq(&hot, &read(&records[0])));
        }
        assert!((15..40).contains(&kept(&records)), "{}", kept(&records));
    }

    #[test]
    fn states_that_have_gone_make_room() {
        for record in records(200) {
            assert!(Arc::ptr_eq(&read(&record), &read(&record)));
        }
    }
}
