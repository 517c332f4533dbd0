//! Keeps a kind decoded for as long as it is listed whole again and again.
//!
//! Such a list needs the memory of all its objects anyway, and lists that overlap would each need
//! it again. So keeping them adds little to the peak, and saves nearly all of the time.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::informer::Informer;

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
    /// Runs `decode` for a list of `length` objects, and tells it whether to keep them.
    pub(crate) fn decode_list<T>(&self, length: usize, decode: impl FnOnce(bool) -> T) -> T {
        let stored = || -> usize {
            self.partitions.read().iter().map(|p| p.state.read().store.table().len()).sum()
        };
        match &self.scans {
            Some(scans) if length >= SHORTEST_SCAN && length >= stored() / 2 => scans.run(decode),
            _ => decode(false),
        }
    }

    /// Frees what was kept for scans, if they have ended.
    pub(super) fn tidy_scans(&self) {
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
