//! One life of an operator, from its start until it is idle or has crashed.

use std::sync::Arc;
use std::time::Duration;

use futures::future;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use windlass::test_hooks::Activity;
use windlass::{Config, Manager};

use crate::error::{Doing, Error, Result};
use crate::intercept::{Body, LoggedRequest, whole_body};
use crate::operator::work_requests;
use crate::status::Status;
use crate::{MemoryServer, Operator};

/// A later run counts as upkeep, and not as a step on the way.
const LONGEST_REQUEUE: Duration = Duration::from_secs(60);
const MOST_REQUEUES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interruption {
    /// The write lands, and the process dies before it hears so.
    Crash,
    /// The write does not land, and is answered with a 500.
    Failure,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) writes: usize,
    pub(super) reconciles: u64,
    /// How many of the writes changed anything.
    changes: usize,
    pub(super) first_change: Option<String>,
    pub(super) interrupted: Option<String>,
}

#[derive(Clone)]
pub(super) struct Run {
    server: MemoryServer,
    /// At which write, counted from 0.
    interruption: Option<(usize, Interruption)>,
    record: Arc<Mutex<Record>>,
    crashed: CancellationToken,
}

impl Run {
    pub(super) fn new(server: &MemoryServer, interruption: Option<(usize, Interruption)>) -> Self {
        Self {
            server: server.clone(),
            interruption,
            record: Arc::default(),
            crashed: CancellationToken::new(),
        }
    }

    pub(super) fn record(&self) -> Record {
        self.record.lock().clone()
    }

    pub(super) async fn until_idle(
        &self,
        build: impl Fn(Config) -> windlass::Result<Manager>,
    ) -> Result<()> {
        let run = self.clone();
        let service = self.server.intercepted_by(move |request| match run.answer(request) {
            Some(response) => Box::pin(future::ok(response)),
            None => Box::pin(future::pending()),
        });
        let operator =
            self.server.start(build(Config::from_service(service)).doing("set up a manager")?);
        self.crashed.run_until_cancelled(self.settle(&operator)).await.unwrap_or(Ok(()))
    }

    /// A reconciler may take one step a run and ask to be called again for the next.
    async fn settle(&self, operator: &Operator) -> Result<()> {
        let mut changes_before_requeue = None;
        for _ in 0..MOST_REQUEUES {
            operator.try_idle().await?;
            let activity = Activity::of(operator.manager());
            if let Some(failure) = activity.failures.first() {
                return Err(Error::new(failure));
            }
            self.record.lock().reconciles = activity.reconciles;
            let changes = Some(self.record().changes);
            let soon = activity.requeues.into_iter().filter(|wait| *wait <= LONGEST_REQUEUE).max();
            match soon.filter(|_| changes != changes_before_requeue) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(()),
            }
            changes_before_requeue = changes;
        }
        Err(Error::new(format!("it still changes the cluster after {MOST_REQUEUES} requeues")))
    }

    /// `None` from the crash on: nothing that the dead process still sends has any effect.
    fn answer(&self, request: LoggedRequest) -> Option<http::Response<Body>> {
        let mut record = self.record.lock();
        if self.crashed.is_cancelled() {
            return None;
        }
        if !work_requests().matches(&request) {
            return Some(self.server.answer(request).0);
        }
        let interruption =
            self.interruption.filter(|(at, _)| *at == record.writes).map(|(_, how)| how);
        record.writes += 1;
        if interruption.is_some() {
            record.interrupted = Some(request.summary());
        }
        if interruption == Some(Interruption::Failure) {
            return Some(
                Status::new(500, "injected by the convergence check")
                    .into_response()
                    .map(whole_body),
            );
        }
        let (response, has_changed) = self.server.answer(request.clone());
        if has_changed {
            record.changes += 1;
            record.first_change.get_or_insert_with(|| request.summary());
        }
        if interruption == Some(Interruption::Crash) {
            self.crashed.cancel();
            return None;
        }
        Some(response)
    }
}
