use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::Notify;

use crate::{Report, serve};

/// Counts finished work, and wakes the one waiter only when its goal is reached.
#[derive(Clone, Default)]
pub struct Tally(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    reached: Notify,
}

#[derive(Default)]
struct State {
    total: Report,
    goal: u64,
    counted: HashSet<u64>,
}

impl Tally {
    /// Counts one piece of work.
    pub fn add(&self, fingerprint: u64) {
        let mut state = self.state();
        state.total.count += 1;
        state.total.checksum += fingerprint;
        if state.total.count == state.goal {
            self.0.reached.notify_one();
        }
    }

    /// Counts the piece of work called `name`, unless it was counted before.
    pub fn add_once(&self, name: impl Hash, fingerprint: u64) {
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
        if self.state().counted.insert(digest) {
            self.add(fingerprint);
        }
    }

    /// Waits until at least `goal` pieces are done.
    pub async fn reach(&self, goal: u64) -> Report {
        self.state().goal = goal;
        loop {
            let total = self.state().total;
            if total.count >= goal {
                return total;
            }
            self.0.reached.notified().await;
        }
    }

    /// Answers the driver's `reach` commands.
    pub async fn serve(&self) -> Result<()> {
        serve(async |_, goal| Ok(self.reach(goal).await)).await
    }

    /// Answers the driver's `rounds` commands. `trigger_all` must lead to `keys` pieces of work.
    pub async fn serve_rounds(
        &self,
        keys: usize,
        mut trigger_all: impl AsyncFnMut() -> Result<()>,
    ) -> Result<()> {
        serve(async |_, rounds| {
            let mut total = self.reach(0).await;
            for _ in 0..rounds {
                trigger_all().await?;
                total = self.reach(total.count + keys as u64).await;
            }
            Ok(total)
        })
        .await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
