//! Faults for chosen requests.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use tokio_util::sync::CancellationToken;

use super::{Interceptor, LoggedRequest, Requests};

pub(super) enum Fault {
    Delay(Duration),
    Hold,
    DropRequest,
    Fail(u16),
    Respond(Response<Bytes>),
    DelayReply(Duration),
    HoldReply,
    DropReply,
    Lag(Duration),
}

pub(super) struct ActiveRule {
    requests: Requests,
    /// Which of the matching requests it acts on, counted from 0.
    turns: Range<usize>,
    matched: AtomicUsize,
    pub(super) fault: Fault,
    pub(super) ended: CancellationToken,
}

impl ActiveRule {
    /// Whether this rule acts on `request`. Ask once a request, since it counts.
    pub(super) fn takes(&self, request: &LoggedRequest) -> bool {
        self.requests.matches(request)
            && self.turns.contains(&self.matched.fetch_add(1, Ordering::Relaxed))
    }
}

/// Chooses what happens to some requests. Where several rules take one request, all act on it.
#[must_use = "nothing happens until a fault is chosen"]
pub struct RuleBuilder<'a> {
    interceptor: &'a Interceptor,
    requests: Requests,
    skip: usize,
    times: usize,
}

impl fmt::Debug for RuleBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuleBuilder")
            .field("skip", &self.skip)
            .field("times", &self.times)
            .finish_non_exhaustive()
    }
}

impl<'a> RuleBuilder<'a> {
    pub(super) fn new(interceptor: &'a Interceptor, requests: Requests) -> Self {
        Self { interceptor, requests, skip: 0, times: usize::MAX }
    }

    /// Lets the first `count` matching requests pass.
    pub fn skip(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// Acts on no more than `count` requests.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    /// Answers with a `Status` of this code and its usual reason. The server sees nothing.
    ///
    /// # Panics
    ///
    /// If `code` is not an HTTP status.
    #[track_caller]
    pub fn fail(self, code: u16) -> Rule {
        assert!(StatusCode::from_u16(code).is_ok(), "{code} is not an HTTP status");
        self.add(Fault::Fail(code))
    }

    /// Answers with exactly this response. The server sees nothing.
    pub fn respond(self, response: Response<impl Into<Bytes>>) -> Rule {
        self.add(Fault::Respond(response.map(Into::into)))
    }

    /// Passes requests on late. They arrive even if the caller has given up by then.
    pub fn delay(self, by: Duration) -> Rule {
        self.add(Fault::Delay(by))
    }

    /// Passes requests on at once, and their replies late.
    pub fn delay_reply(self, by: Duration) -> Rule {
        self.add(Fault::DelayReply(by))
    }

    /// Keeps requests back until the rule ends. Of a watch, open or new, it keeps back the events.
    pub fn hold(self) -> Rule {
        self.add(Fault::Hold)
    }

    /// Lets the server act, and keeps its reply back until the rule ends.
    pub fn hold_reply(self) -> Rule {
        self.add(Fault::HoldReply)
    }

    /// Breaks requests off before the server sees them.
    pub fn drop_request(self) -> Rule {
        self.add(Fault::DropRequest)
    }

    /// Lets the server act, then breaks the request off, so the caller cannot know the outcome.
    pub fn drop_reply(self) -> Rule {
        self.add(Fault::DropReply)
    }

    /// Delivers each event of a watch, open or new, this long after the server sent it. The lag
    /// does not add up from one event to the next.
    pub fn lag(self, by: Duration) -> Rule {
        self.add(Fault::Lag(by))
    }

    fn add(self, fault: Fault) -> Rule {
        let active = Arc::new(ActiveRule {
            requests: self.requests,
            turns: self.skip..self.skip.saturating_add(self.times),
            matched: AtomicUsize::new(0),
            fault,
            ended: CancellationToken::new(),
        });
        self.interceptor.add(active.clone());
        Rule(active)
    }
}

/// A fault in force. It ends when this is dropped, and what it held back goes on its way.
#[must_use = "the rule ends when it is dropped: bind it to a name such as `_rule`"]
pub struct Rule(Arc<ActiveRule>);

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule").field("hits", &self.hits()).finish_non_exhaustive()
    }
}

impl Rule {
    /// How many requests it has acted on.
    pub fn hits(&self) -> usize {
        let ActiveRule { turns, matched, .. } = &*self.0;
        matched.load(Ordering::Relaxed).clamp(turns.start, turns.end) - turns.start
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        self.0.ended.cancel();
    }
}
