//! Running a controller: its sources, its queue and its workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::BoxFuture;
use smol_str::SmolStr;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::context::Surroundings;
use super::gate::Gate;
use super::ledger::Ledger;
use super::plug::{Plug, Prepared, Taps};
use super::probe::{ControllerProbe, Probe, warn_of_stuck};
use super::queue::{Policy, Queue};
use super::reconciler::AnyReconciler;
use super::single_run::SingleRun;
use super::worker::Worker;
use super::{RateLimit, Request, Share, Source};
use crate::cache::{Informer, InformerHandle, View};
use crate::clusters::Clusters;
use crate::{Client, Cluster, Permission, Recorder, Result};

/// Keeps a watch that comes and goes from undoing the backoff.
const BETWEEN_EARLY_RETRIES: Duration = Duration::from_secs(10);

/// What a controller is, apart from the type of its requests.
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) primary: Option<View>,
    pub(crate) owned: Vec<View>,
    pub(crate) permissions: Vec<Permission>,
    pub(crate) workers: usize,
    pub(crate) timeout: Duration,
    pub(crate) rate_limit: Option<RateLimit>,
    pub(crate) needs_leadership: bool,
    pub(super) single_run: Option<SingleRun>,
    /// What the builder was told and cannot do.
    pub(super) mistake: Option<String>,
    pub(crate) placement: Placement,
}

/// Where a manager runs a controller.
#[derive(Default)]
pub(crate) struct Placement {
    pub(crate) clusters: Clusters,
    /// Which of them the controller is in; `None` for the manager's own.
    pub(crate) cluster: Option<SmolStr>,
    /// This replica's part of the keys, if they are divided.
    pub(crate) share: Option<Arc<Share>>,
    /// The replica asks for no share while this is held.
    pub(crate) awaited: Option<Arc<()>>,
}

/// The rest of it.
pub(super) struct Blueprint<R> {
    pub(super) policy: Policy,
    pub(super) sources: Vec<Source<R>>,
    pub(super) reconciler: Box<dyn AnyReconciler<R>>,
}

/// A controller whose kinds are being cached, ready to run.
pub(crate) struct BoundController {
    probe: ControllerProbe,
    run: Box<dyn FnOnce(CancellationToken) -> BoxFuture<'static, ()> + Send>,
}

impl<R: Request> Blueprint<R> {
    pub(super) fn bind(
        self,
        settings: Settings,
        cluster: &Cluster,
        client: Client,
    ) -> Result<BoundController> {
        let queue = Queue::new(self.policy);
        let watches = self.sources.iter().map(|source| source.description.clone()).collect();
        let probe = Probe::new(&settings, watches, &queue, cluster.metrics());

        let watch = |view: &View| cluster.cache().watch(view);
        let sources = self.sources.into_iter().map(|source| source.prepare(cluster.cache()));
        let engine = Engine {
            sources: sources.collect(),
            primary: settings.primary.as_ref().map(watch),
            probe: probe.clone(),
            reconciler: self.reconciler,
            queue,
            client,
            events: cluster.events().clone(),
            settings,
        };
        Ok(BoundController {
            probe: ControllerProbe(probe),
            run: Box::new(|stop| Box::pin(engine.run(stop))),
        })
    }
}

impl BoundController {
    pub(crate) fn probe(&self) -> ControllerProbe {
        self.probe.clone()
    }

    /// Reconciles until `stop`, and then waits for the reconciles that are running. Dropping the
    /// future aborts them.
    pub(crate) fn run(self, stop: CancellationToken) -> BoxFuture<'static, ()> {
        (self.run)(stop)
    }
}

struct Engine<R> {
    settings: Settings,
    sources: Vec<Prepared<R>>,
    primary: Option<InformerHandle>,
    reconciler: Box<dyn AnyReconciler<R>>,
    queue: Queue<R>,
    client: Client,
    events: Recorder,
    probe: Arc<Probe>,
}

impl<R: Request> Engine<R> {
    async fn run(self, stop: CancellationToken) {
        let Self { mut settings, sources, primary, reconciler, queue, client, events, probe } =
            self;
        let watched = sources.iter().filter_map(|source| source.informer.as_ref());
        let synced = wait_for_caches(primary.as_deref(), watched.collect());
        if stop.run_until_cancelled(synced).await.is_none() {
            return;
        }
        drop(settings.placement.awaited.take());

        let plug = Plug {
            queue: queue.clone(),
            client: client.clone(),
            primary: primary.as_ref().and_then(|informer| informer.endpoint()).cloned(),
            clusters: settings.placement.clusters.clone(),
            taps: Taps::default(),
        };
        let share = settings.placement.share.as_ref();
        let _gate = primary.as_ref().map(|primary| Gate::guard(&queue, primary, share, &plug.taps));
        let mut tasks = JoinSet::new();
        // Kept until the last reconcile has ended, since they keep their kinds cached.
        let _taps: Vec<_> = sources.into_iter().map(|s| plug.connect(s, &mut tasks)).collect();
        let owned = settings.owned.iter().map(|view| view.kind.clone()).collect();
        let (ledger, _closing) = Ledger::open(primary.as_deref(), owned);

        let Settings { name, timeout, rate_limit, workers: count, placement, .. } = settings;
        let dynamic_primary =
            settings.primary.filter(|view| view.endpoint.is_none()).map(|view| view.kind);
        let surroundings = Arc::new(Surroundings {
            name,
            client,
            events,
            stop: stop.clone(),
            dynamic_primary,
            ledger,
            placement,
        });
        if let Some(single_run) = settings.single_run {
            return single_run.perform(&*reconciler, surroundings).await;
        }
        let (meters, queue_handle) = (probe.meters.clone(), queue.clone());
        let worker = Arc::new(Worker {
            queue: queue_handle,
            reconciler,
            surroundings,
            meters,
            timeout,
            rate_limit,
        });
        let workers: JoinSet<()> = (0..count).map(|_| worker.clone().run()).collect();
        probe.started.store(true, Relaxed);
        let cluster = probe.cluster.as_deref();
        tracing::info!(
            controller = probe.name,
            cluster,
            workers = count,
            "the controller has started"
        );

        let upkeep = async {
            tokio::join!(
                queue.run_timers(),
                retry_after_outages(&queue, &worker.surroundings.client),
                warn_of_stuck(&probe),
                report_panics(&probe, &mut tasks)
            )
        };
        stop.run_until_cancelled(upkeep).await;
        queue.close();
        drop(tasks);
        workers.join_all().await;
        probe.started.store(false, Relaxed);
    }
}

async fn wait_for_caches(primary: Option<&Arc<Informer>>, watched: Vec<&InformerHandle>) {
    if let Some(primary) = primary {
        primary.served().await;
    }
    for informer in watched {
        informer.complete().await;
    }
}

/// After an outage, the keys that failed in it would wait about as long again.
async fn retry_after_outages<R: Request>(queue: &Queue<R>, client: &Client) {
    let mut recoveries = client.cache().services().recoveries.subscribe();
    while recoveries.changed().await.is_ok() {
        queue.retry_failed();
        tokio::time::sleep(BETWEEN_EARLY_RETRIES).await;
    }
}

async fn report_panics(probe: &Probe, sources: &mut JoinSet<()>) {
    while let Some(end) = sources.join_next().await {
        if let Err(error) = end {
            tracing::error!(controller = probe.name, %error, "a source has failed and triggers no more");
        }
    }
}
