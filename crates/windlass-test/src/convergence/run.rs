//! One life of an operator, from its start until it is idle or has crashed.

use std::sync::Arc;

use futures::future;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use windlass::{Config, Manager};

use crate::MemoryServer;
use crate::error::{Doing, Result};
use crate::intercept::{Body, LoggedRequest, whole_body};
use crate::operator::work_requests;
use crate::status::Status;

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
        self.crashed.run_until_cancelled(operator.try_idle()).await.unwrap_or(Ok(()))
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
            record.first_change.get_or_insert_with(|| request.summary());
        }
        if interruption == Some(Interruption::Crash) {
            self.crashed.cancel();
            return None;
        }
        Some(response)
    }
}
