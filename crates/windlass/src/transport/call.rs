//! One request, from its first attempt to its last.
//!
//! A request is sent again only if it is a read, or if it provably had no effect. A write whose
//! outcome is unknown is never repeated.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::access::Access;
use super::connection::{Body, Channel, Failure};
use super::request::Class;
use super::response::Deadline;
use super::{Request, Response, Route, Transport, status};
use crate::{Error, Histogram, Result};

const MAX_RETRIES: u32 = 10;
/// A connection that keeps breaking is for the caller, and its backoff, to hear about.
const MAX_RESENDS: u32 = 3;
const RESEND_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Call<'a> {
    transport: &'a Transport,
    request: &'a Request,
    deadline: Deadline,
    /// The credentials of the latest attempt.
    access: Option<Arc<Access>>,
    stage: Stage,
    /// When the latest attempt got past the rate limit.
    started: Instant,
    span: Span,
    retries: u32,
    resends: u32,
    renewed_credentials: bool,
}

/// What a passing deadline interrupts.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Credentials,
    RateLimit,
    Connection,
    Reply,
}

/// Why an attempt did not succeed.
enum Setback {
    /// The request cannot go out at all.
    Final(Error),
    Late,
    Refused(Error),
    Failed(Failure),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(transport: &'a Transport, request: &'a Request) -> Self {
        Self {
            transport,
            request,
            deadline: Deadline::after(request.timeout),
            access: None,
            stage: Stage::Credentials,
            started: Instant::now(),
            span: tracing::debug_span!("request", method = %request.method, path = request.path(), code = Empty),
            retries: 0,
            resends: 0,
            renewed_credentials: false,
        }
    }

    pub(super) async fn run(mut self) -> Result<Response> {
        let span = self.span.clone();
        self.attempt_until_settled().instrument(span).await
    }

    async fn attempt_until_settled(&mut self) -> Result<Response> {
        loop {
            let setback = match self.attempt().await {
                Ok(response) => {
                    tracing::debug!("Request succeeded");
                    return Ok(response);
                }
                Err(setback) => setback,
            };
            let (error, again) = Box::pin(self.recover(setback)).await;
            tracing::debug!(%error, again, "Request failed");
            if !again {
                return Err(error);
            }
            let code = error.code().and_then(|code| StatusCode::from_u16(code).ok());
            self.transport.shared.meters.retried(self.host(), &self.request.method, code);
        }
    }

    async fn attempt(&mut self) -> Result<Response, Setback> {
        let deadline = self.deadline;
        let reply = timeout_at(deadline.at, self.exchange()).await;
        let reply = reply.unwrap_or_else(|_| Err(Setback::Late)).inspect_err(|setback| {
            if let (Stage::Connection | Stage::Reply, Setback::Late | Setback::Failed(_)) =
                (self.stage, setback)
            {
                self.count(None);
            }
        })?;

        let code = reply.status();
        self.span.record("code", code.as_u16());
        self.transport.shared.warnings.log(reply.headers());
        let body_deadline = (self.request.class == Class::Call).then_some(deadline);
        let mut response =
            Response::new(reply, body_deadline, !self.request.is_read(), self.count(Some(code)));
        if code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        Err(Setback::Refused(Box::pin(status::refusal(&mut response, deadline.at)).await))
    }

    async fn exchange(&mut self) -> Result<http::Response<Body>, Setback> {
        let Self { transport, request, .. } = *self;
        let channel = match &transport.shared.route {
            Route::Network(credentials) => {
                self.stage = Stage::Credentials;
                let access = credentials.current().await?;
                self.access = Some(access.clone());
                self.take_turn().await?;
                self.stage = Stage::Connection;
                transport.pool.channel(&access, request.class).await?
            }
            Route::Service(service) => {
                self.take_turn().await?;
                Channel::Service(service.clone())
            }
        };
        let message = request.to_http(self.access.as_deref(), &transport.shared.user_agent)?;
        if let Some(guard) = &request.guard {
            guard()?;
        }
        self.stage = Stage::Reply;
        Ok(channel.exchange(message, request.class).await?)
    }

    async fn take_turn(&mut self) -> Result<()> {
        let Self { transport, request, .. } = *self;
        if let Some(limit) =
            transport.rate_limit.as_deref().filter(|_| request.class == Class::Call)
        {
            self.stage = Stage::RateLimit;
            let queued = Instant::now();
            limit.as_ref().map_err(Error::clone)?.wait().await;
            transport.shared.meters.throttled(self.host(), &request.method, queued.elapsed());
        }
        self.started = Instant::now();
        Ok(())
    }

    /// Does what it takes before another attempt, and says whether there should be one.
    async fn recover(&mut self, setback: Setback) -> (Error, bool) {
        let is_read = self.request.is_read();
        match setback {
            Setback::Late => (self.late(), false),
            Setback::Final(error) | Setback::Failed(Failure::Unreachable(error)) => (error, false),
            Setback::Failed(Failure::Handshake(error)) => (error, self.renew_credentials().await),
            Setback::Failed(Failure::Unsent(error)) => (error, self.resend().await),
            Setback::Failed(Failure::Lost(error)) => {
                let again = is_read && self.request.retry && self.resend().await;
                (error.with_outcome_unknown(!is_read), again)
            }
            Setback::Refused(error) if error.is_unauthorized() => {
                (error, self.renew_credentials().await)
            }
            Setback::Refused(error) => {
                let again = self.wait_as_told(&error).await;
                (error, again)
            }
        }
    }

    async fn renew_credentials(&mut self) -> bool {
        let (Route::Network(credentials), Some(refused)) =
            (&self.transport.shared.route, &self.access)
        else {
            return false;
        };
        !std::mem::replace(&mut self.renewed_credentials, true)
            && timeout_at(self.deadline.at, credentials.replace(refused)).await.unwrap_or(false)
    }

    async fn resend(&mut self) -> bool {
        let pause = RESEND_PAUSE * self.resends;
        self.resends += 1;
        self.resends <= MAX_RESENDS && self.pause(pause).await
    }

    async fn wait_as_told(&mut self, error: &Error) -> bool {
        let Some(wait) = error.retry_after() else { return false };
        let is_temporary = error.code().is_some_and(|code| code == 429 || code >= 500);
        let is_safe = self.request.is_read() || !error.outcome_unknown();
        self.retries += 1;
        // A version that is too large may stay so for ever; its caller has a better way out.
        self.request.retry
            && is_temporary
            && is_safe
            && !error.is_version_too_large()
            && self.retries <= MAX_RETRIES
            && self.pause(wait.mul_f64(1.0 + fastrand::f64() / 10.0)).await
    }

    /// Does not wait at all if no time would be left: the error at hand says more than a timeout.
    async fn pause(&self, wait: Duration) -> bool {
        let in_time = wait < self.deadline.at.duration_since(Instant::now());
        if in_time && !wait.is_zero() {
            sleep(wait).await;
        }
        in_time
    }

    fn late(&self) -> Error {
        let waiting_for = match self.stage {
            Stage::Credentials => "credentials",
            Stage::RateLimit => "the client's rate limit",
            Stage::Connection => "a connection to the API server",
            Stage::Reply => "the API server's reply",
        };
        let may_have_landed = self.stage == Stage::Reply && !self.request.is_read();
        self.deadline.missed(waiting_for).with_outcome_unknown(may_have_landed)
    }

    /// Records an attempt, and returns where the size of its reply goes.
    fn count(&self, code: Option<StatusCode>) -> Histogram {
        let series = self.transport.shared.meters.series(self.host(), &self.request.method, code);
        series.requests.inc();
        series.seconds.observe(self.started.elapsed().as_secs_f64());
        series.request_bytes.observe(self.request.body.len() as f64);
        series.response_bytes.clone()
    }

    fn host(&self) -> &str {
        self.access.as_ref().map_or("in-process", |access| access.server.authority.as_str())
    }
}
