//! Patches that are known to leave one state of an object as it is.
//!
//! That holds for an apply and the state that it led to, and for an edit that only removes what the
//! server defaults. It holds until a CRD or a webhook changes, so it is not trusted for long.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cache::{Record, Route};
use crate::digest::digest;

const MAX_PATCHES: usize = 100_000;
const TRUSTED_FOR: Duration = Duration::from_secs(3600);

/// A patch is known by its digest.
#[derive(Default)]
pub(super) struct FutilePatches(Mutex<HashMap<u64, Instant>>);

impl FutilePatches {
    pub(super) fn holds(&self, route: &Route, state: &Record, patch: u64) -> bool {
        let sent = self.0.lock().get(&entry(route, state, patch)).copied();
        sent.is_some_and(|sent| sent.elapsed() < TRUSTED_FOR)
    }

    pub(super) fn remember(&self, route: &Route, state: &Record, patch: u64) {
        let mut entries = self.0.lock();
        if entries.len() == entries.capacity() {
            entries.retain(|_, sent| sent.elapsed() < TRUSTED_FOR);
            let room = entries.len();
            entries.reserve(room);
        }
        if entries.len() >= MAX_PATCHES {
            entries.clear();
        }
        entries.insert(entry(route, state, patch), Instant::now());
    }
}

fn entry(route: &Route, state: &Record, patch: u64) -> u64 {
    // A new schema, which may keep a field that the old one pruned, forces a list.
    let lists = route.informer.as_ref().map(|informer| informer.relists.get());
    digest(&(state.uid, state.version, patch, lists))
}
