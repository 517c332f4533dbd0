//! What stands between a client and either kind of server: a log of requests, and rules that
//! disturb chosen ones.

mod log;
mod requests;
mod rule;
mod target;
mod watch;

use std::io;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use windlass_wire::{Encoding, Envelope, Schema};

pub(crate) use self::log::InTransit;
pub use self::log::{LoggedRequest, RequestLog};
pub use self::requests::Requests;
use self::rule::{ActiveRule, Fault};
pub use self::rule::{Rule, RuleBuilder};
pub(crate) use self::target::Target;
pub use self::target::Verb;
use self::watch::OpenWatch;
use crate::status::Status;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;

/// An error breaks the request off with no response.
pub(crate) type Reply = io::Result<Response<Body>>;

pub(crate) fn whole_body(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

#[derive(Clone, Default)]
pub(crate) struct Interceptor(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    log: RequestLog,
    rules: Vec<Arc<ActiveRule>>,
    watches: Vec<Weak<OpenWatch>>,
}

impl Interceptor {
    pub(crate) fn on(&self, requests: Requests) -> RuleBuilder<'_> {
        RuleBuilder::new(self, requests)
    }

    pub(crate) fn log(&self) -> RequestLog {
        self.0.lock().log.clone()
    }

    pub(crate) fn take_log(&self) -> RequestLog {
        std::mem::take(&mut self.0.lock().log)
    }

    /// Whether a watch has events that its reader has yet to deal with, and that no rule holds.
    pub(crate) fn is_delivering(&self) -> bool {
        self.0.lock().watches.iter().filter_map(Weak::upgrade).any(|watch| watch.is_delivering())
    }

    fn add(&self, rule: Arc<ActiveRule>) {
        let mut state = self.0.lock();
        if matches!(rule.fault, Fault::Hold | Fault::Lag(_)) {
            let open = state.watches.iter().filter_map(Weak::upgrade);
            open.for_each(|watch| watch.offer(&rule));
        }
        state.rules.retain(|rule| !rule.ended.is_cancelled());
        state.rules.push(rule);
    }

    /// Logs `request`, and passes it to `server` as the rules allow.
    pub(crate) async fn handle<F>(
        &self,
        request: Request<Bytes>,
        server: impl FnOnce(LoggedRequest) -> F + Send + 'static,
    ) -> Reply
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let request = LoggedRequest::new(request);
        let (rules, watch) = self.admit(&request);
        // A task of its own, because a request on its way is not called back when its caller leaves.
        let exchange = tokio::spawn(async move {
            let mut response = match before_server(&request, &rules).await? {
                Some(response) => response.map(whole_body),
                None => server(request.clone()).await?,
            };
            if response.status() == StatusCode::FORBIDDEN {
                let body = std::mem::take(response.body_mut()).collect().await?.to_bytes();
                request.set_refusal(message_in(&body).unwrap_or_default());
                *response.body_mut() = whole_body(body);
            }
            request.set_status(response.status());
            after_server(&rules).await?;
            Ok(match watch {
                Some(watch) => response.map(|events| watch.relay(events)),
                None => response,
            })
        });
        exchange.await?
    }

    /// The rules that act on `request`, and if it is a watch its place among the open ones.
    fn admit(&self, request: &LoggedRequest) -> (Vec<Arc<ActiveRule>>, Option<Arc<OpenWatch>>) {
        let mut state = self.0.lock();
        state.log.0.push(request.clone());
        let in_force = state.rules.iter().filter(|rule| !rule.ended.is_cancelled());
        let rules: Vec<_> = in_force.filter(|rule| rule.takes(request)).cloned().collect();
        let watch = (request.verb() == Verb::Watch).then(|| OpenWatch::new(request, &rules));
        state.watches.retain(|watch| watch.strong_count() > 0);
        state.watches.extend(watch.iter().map(Arc::downgrade));
        (rules, watch)
    }
}

/// The response that a rule gives in the server's place, if one does.
async fn before_server(
    request: &LoggedRequest,
    rules: &[Arc<ActiveRule>],
) -> io::Result<Option<Response<Bytes>>> {
    for rule in rules {
        match &rule.fault {
            Fault::Delay(by) => sleep(*by).await,
            Fault::Hold if request.verb() != Verb::Watch => rule.ended.cancelled().await,
            Fault::DropRequest => return Err(broken_off()),
            Fault::Fail(code) => return Ok(Some(failure(*code, request.target()))),
            Fault::Respond(response) => return Ok(Some(response.clone())),
            _ => {}
        }
    }
    Ok(None)
}

async fn after_server(rules: &[Arc<ActiveRule>]) -> io::Result<()> {
    for rule in rules {
        match &rule.fault {
            Fault::DelayReply(by) => sleep(*by).await,
            Fault::HoldReply => rule.ended.cancelled().await,
            Fault::DropReply => return Err(broken_off()),
            _ => {}
        }
    }
    Ok(())
}

/// What a `Status` says, in either encoding.
fn message_in(body: &[u8]) -> Option<String> {
    let (encoding, object) = match Envelope::open(body) {
        Ok(envelope) => (Encoding::Protobuf, envelope.object),
        Err(_) => (Encoding::Json, body),
    };
    let status: kube::core::Status = Schema::new("v1", "Status").decode(encoding, object).ok()?;
    Some(status.message)
}

fn failure(code: u16, target: &Target) -> Response<Bytes> {
    let mut status = Status::new(code, "injected by the test");
    // Clients tell a missing object from a missing kind by these.
    if !target.name.is_empty() {
        status.details = json!({ "name": target.name, "kind": target.resource });
    }
    status.into_response()
}

fn broken_off() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionReset, "broken off by the test")
}
