//! What every workload is given: a control plane, its data, and the contestants.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Result;
use bench::{Dataset, Kind, Stored, create_namespaces};
use bench_common::{Parent, Router};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use windlass_test::ControlPlane;

use crate::Options;
use crate::build::Programs;
use crate::contestant::{Contestant, Process, Work};

pub(crate) struct Arena<'a> {
    pub(crate) options: &'a Options,
    pub(crate) plane: ControlPlane,
    pub(crate) programs: Programs,
    stored: Mutex<HashMap<Kind, Stored>>,
}

impl<'a> Arena<'a> {
    pub(crate) async fn start(options: &'a Options, programs: Programs) -> Result<Self> {
        eprintln!("starting the control plane");
        let plane = ControlPlane::builder()
            .etcd_binary(programs.etcd())
            .etcd_flag(format!("--quota-backend-bytes={}", 16_u64 << 30))
            .crd::<Router>()
            .crd::<Parent>()
            .start()
            .await?;
        create_namespaces(&plane).await?;
        Ok(Self { options, plane, programs, stored: Mutex::default() })
    }

    /// The objects of `kind`, which are loaded for the first workload that asks.
    pub(crate) async fn stored(&self, kind: Kind) -> Result<MappedMutexGuard<'_, Stored>> {
        let mut loaded = self.stored.lock().await;
        if let Entry::Vacant(entry) = loaded.entry(kind) {
            let Options { size, seed, .. } = *self.options;
            let count = if kind == Kind::Custom { size / 2 } else { size };
            eprintln!("  loading {count} {}", kind.plural());
            entry.insert(Stored::load(&self.plane, Dataset { kind, count, seed }).await?);
        }
        Ok(MutexGuard::map(loaded, |loaded| loaded.get_mut(&kind).expect("loaded above")))
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = usize> + use<> {
        let runs = self.options.runs;
        (0..runs).inspect(move |run| eprintln!("  run {} of {runs}", run + 1))
    }

    /// The contestants in their order for this run. Each goes first in turn.
    pub(crate) fn order(&self, run: usize) -> Vec<Contestant> {
        let mut order = self.options.only.clone();
        order.rotate_left(run % self.options.only.len());
        order
    }

    /// Every contestant once for each run, interleaved.
    pub(crate) fn turns(&self) -> impl Iterator<Item = Contestant> {
        self.runs().flat_map(|run| self.order(run))
    }

    pub(crate) fn launch(&self, who: Contestant, program: &str, argument: &str) -> Result<Process> {
        Process::start(who, &self.programs, [program, argument], self.plane.kubeconfig())
    }

    /// Starts `watch` on one contestant after another, and leaves them all synced.
    pub(crate) async fn watchers(&self, run: usize, stored: &Stored) -> Result<Vec<Process>> {
        let mut watchers = Vec::new();
        for contestant in self.order(run) {
            let mut watcher = self.launch(contestant, "watch", self.options.kind.name())?;
            watcher.reach(Work::sync(stored)).await?;
            watchers.push(watcher);
        }
        Ok(watchers)
    }
}
