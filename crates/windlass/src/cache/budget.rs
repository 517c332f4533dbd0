//! The limit on memory spent on decoded objects.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Record;

/// Evicts by the clock algorithm: oldest first, but what was read again gets another round. So a
/// hot read takes no shared lock, and one pass over many objects does not evict the hot ones.
pub(crate) struct Budget {
    limit: usize,
    ring: Mutex<Ring>,
}

#[derive(Default)]
struct Ring {
    entries: VecDeque<(Weak<Record>, usize)>,
    used: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, ring: Mutex::default() }
    }

    pub(crate) fn admit(&self, record: &Arc<Record>, size: usize) {
        if size > self.limit {
            return record.forget_decoded();
        }
        let mut evicted = SmallVec::<[Arc<Record>; 4]>::new();
        let mut ring = self.ring.lock();
        let mut reprieves = ring.entries.len();
        while ring.used + size > self.limit
            && let Some((oldest, oldest_size)) = ring.entries.pop_front()
        {
            match oldest.upgrade() {
                Some(hot) if reprieves > 0 && hot.reread.swap(false, Relaxed) => {
                    reprieves -= 1;
                    ring.entries.push_back((oldest, oldest_size));
                }
                cold => {
                    ring.used -= oldest_size;
                    evicted.extend(cold);
                }
            }
        }
        ring.used += size;
        ring.entries.push_back((Arc::downgrade(record), size));
        drop(ring);
        evicted.iter().for_each(|record| record.forget_decoded());
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::super::testing::{self, Sample};
    use super::*;

    #[test]
    fn a_pass_over_many_objects_spares_the_hot_one() {
        let intake = testing::intake(20_000);
        let records: Vec<_> = (0..200).map(|n| Sample::new(n, 1).record(&intake)).collect();
        let hot = records[0].read::<ConfigMap>().unwrap();

        for record in &records[1..] {
            record.read::<ConfigMap>().unwrap();
            assert!(Arc::ptr_eq(&hot, &records[0].read().unwrap()));
        }

        let kept =
            records.iter().filter_map(|record| record.already_decoded::<ConfigMap>()).count();
        assert!((2..50).contains(&kept), "{kept}");
    }
}
