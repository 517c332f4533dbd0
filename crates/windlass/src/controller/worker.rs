//! Takes keys from the queue and reconciles them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::context::{ReconcileId, Surroundings};
use super::meters::Meters;
use super::outcome::Next;
use super::queue::{Job, Queue, Verdict};
use super::reconciler::AnyReconciler;
use super::{Context, Outcome, Priority, RateLimit, Request};
use crate::client::Journal;
use crate::panic;

/// So many runs in a row that only their own writes triggered are taken for a loop.
const SELF_TRIGGERS_BEFORE_WARNING: u32 = 20;
/// The queue keeps each failing key's error.
const LONGEST_KEPT_ERROR: usize = 1024;

pub(super) struct Worker<R> {
    pub(super) queue: Queue<R>,
    pub(super) reconciler: Box<dyn AnyReconciler<R>>,
    pub(super) surroundings: Arc<Surroundings>,
    pub(super) meters: Arc<Meters>,
    pub(super) timeout: Duration,
    pub(super) rate_limit: Option<RateLimit>,
}

impl<R: Request> Worker<R> {
    /// Returns once the queue is closed.
    pub(super) async fn run(self: Arc<Self>) {
        while let Some(job) = self.queue.next().await {
            if !self.queue.lets_run(&job) {
                self.queue.skip(job);
                tokio::task::consume_budget().await;
                continue;
            }
            if let Some(RateLimit(limit)) = &self.rate_limit
                && self.surroundings.stop.run_until_cancelled(limit.wait()).await.is_none()
            {
                return;
            }
            let id = ReconcileId(fastrand::u64(..));
            let controller = self.surroundings.name.as_str();
            let cluster = self.surroundings.placement.cluster.as_deref();
            // At this level, so that a log of errors alone still says which key failed.
            let span = tracing::error_span!("reconcile", controller, cluster, key = ?job.request, reconcile_id = %id);
            let verdict = self.reconcile(&job, id).instrument(span).await;
            let now = Instant::now();
            self.meters.observe(job.started - job.ready_since, now - job.started);
            self.queue.finish(job, verdict, now);
            // A reconciler that never waits must not keep the thread from the watches.
            tokio::task::consume_budget().await;
        }
    }

    async fn reconcile(&self, job: &Job<R>, id: ReconcileId) -> Verdict {
        tracing::debug!(trigger = %job.trigger, attempt = job.attempt, "reconciling");
        if job.self_triggered == SELF_TRIGGERS_BEFORE_WARNING {
            tracing::warn!(trigger = %job.trigger, "this reconcile keeps triggering itself: each run writes something new");
        }
        let journal = Arc::new(Journal::default());
        let cx = Context {
            controller: self.surroundings.clone(),
            client: self.surroundings.client.journaled(journal.clone()),
            trigger: job.trigger.clone(),
            attempt: job.attempt,
            id,
        };
        let call = async { self.reconciler.call(job.request.clone(), cx).await };
        let outcome = match timeout(self.timeout, panic::contain_async(call)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(panic)) => {
                self.meters.panics.inc();
                Err(panic.into())
            }
            Err(_) => {
                self.meters.timeouts.inc();
                Err(format!("the reconcile was stopped after {:?}", self.timeout).into())
            }
        };
        let (next, priority, error) = self.judge(outcome, job.attempt);
        Verdict { next, priority, error, writes: journal.take() }
    }

    /// Logs and counts an outcome.
    fn judge(&self, outcome: Outcome, attempt: u32) -> (Next, Priority, Option<String>) {
        let meters = &*self.meters;
        match outcome {
            Ok(action) => {
                match action.next {
                    Next::Never => meters.succeeded.inc(),
                    Next::After(_) => meters.requeued_after.inc(),
                    Next::Backoff => meters.requeued.inc(),
                };
                (action.next, action.priority, None)
            }
            Err(error) if error.is_superseded() => {
                tracing::debug!(%error, "starting over");
                meters.requeued.inc();
                (Next::Backoff, Priority::NORMAL, None)
            }
            Err(error) => {
                let (mut text, terminal) = (error.to_string(), error.is_terminal());
                tracing::error!(error = text, attempt, terminal, "the reconcile failed");
                meters.failed.inc();
                meters.errors.inc();
                meters.terminal_errors.add(terminal.into());
                text.truncate(text.floor_char_boundary(LONGEST_KEPT_ERROR));
                text.shrink_to_fit();
                (error.next, Priority::NORMAL, Some(text))
            }
        }
    }
}
