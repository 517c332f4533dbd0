//! Writes a recorder's events to the API server.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Recorder;
use super::event::{MAX_NAME_BYTES, Subject, cut};
use super::ledger::{Delivery, News};
use crate::error::invalid;
use crate::names::{is_label, is_subdomain};
use crate::transport::{Guard, Request, Transport};
use crate::{Error, ErrorKind, Result};

const MAX_WRITES_AT_ONCE: usize = 8;
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// Events are not worth holding up a shutdown for longer.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);
const COMPLAINT_GAP: Duration = Duration::from_mins(1);

pub(crate) struct Sender {
    recorder: Recorder,
    transport: Transport,
    guard: Guard,
    controller: String,
    instance: String,
}

impl Sender {
    /// Events will name `operator` as their source.
    pub(crate) fn new(recorder: Recorder, transport: Transport, operator: &str) -> Self {
        let host = hostname::get().unwrap_or_default();
        let instance = cut(format!("{operator}-{}", host.display()), MAX_NAME_BYTES);
        let guard = Arc::new(|| Ok(()));
        Self { recorder, transport, guard, controller: operator.to_owned(), instance }
    }

    /// Writes nothing that `guard` refuses.
    pub(crate) fn fenced(self, guard: Guard) -> Self {
        Self { guard, ..self }
    }

    /// Writes events as they fall due. After `stop`, writes all that are pending, once.
    pub(crate) async fn run(self, stop: CancellationToken) {
        let shared = &self.recorder.0;
        let mut writes = FuturesUnordered::new();
        let mut flush_by = None;
        let mut complain_at = Instant::now();
        loop {
            let next_due = shared.ledger.lock().next_due();
            let has_room = writes.len() < MAX_WRITES_AT_ONCE;
            let by = if flush_by.is_some() { next_due } else { Some(Instant::now()) };
            if let Some(news) = by.filter(|_| has_room).and_then(|by| shared.ledger.lock().take(by))
            {
                writes.push(async { (self.write(&news).await, news) });
                continue;
            }
            if flush_by.is_some() && writes.is_empty() {
                return;
            }
            let wake_at = flush_by.or(next_due.filter(|_| has_room));
            tokio::select! {
                () = stop.cancelled(), if flush_by.is_none() => {
                    flush_by = Some(Instant::now() + FLUSH_LIMIT);
                }
                () = shared.recorded.notified() => {}
                () = sleep_until(wake_at.unwrap_or(complain_at)), if wake_at.is_some() => {
                    if flush_by.is_some() {
                        return tracing::warn!("stopping before every event was written");
                    }
                }
                Some((outcome, news)) = writes.next() => {
                    let now = Instant::now();
                    let delivery = match &outcome {
                        Ok(()) => Delivery::Written,
                        Err(error) if flush_by.is_none() && may_pass(error) => Delivery::Failed,
                        Err(_) => Delivery::Refused,
                    };
                    if shared.ledger.lock().settle(&news, delivery, now) {
                        shared.dropped.inc();
                    }
                    if let Err(error) = outcome
                        && complain_at <= now
                    {
                        complain_at = now + COMPLAINT_GAP;
                        let (about, reason) = (&news.subject().name, &news.event.reason);
                        tracing::warn!(%error, about, reason, "cannot record an event");
                    }
                }
            }
        }
    }

    async fn write(&self, news: &News) -> Result<()> {
        let subject = news.subject();
        let namespace = subject.namespace.as_deref().unwrap_or("default");
        if !is_label(namespace) {
            let problem = format!("{namespace:?} cannot name a namespace");
            return Err(invalid(problem));
        }
        let collection = format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events");
        let name = event_name(news);
        let series = (news.count > 1)
            .then(|| json!({ "count": news.count, "lastObservedTime": MicroTime(news.last) }));

        let patch = || {
            let request = Request::new(Method::PATCH, format!("{collection}/{name}"));
            self.send(request, "application/merge-patch+json", json!({ "series": series }))
        };
        if news.exists {
            match patch().await {
                Err(error) if error.is_not_found() => {} // Events expire after an hour.
                outcome => return outcome,
            }
        }
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": { "name": name, "annotations": news.event.annotations },
            "eventTime": MicroTime(news.first),
            "series": series,
            "reportingController": self.controller,
            "reportingInstance": self.instance,
            "type": news.event.severity,
            "reason": news.event.reason,
            "action": news.event.action,
            "note": news.event.note,
            "regarding": subject.reference(),
            "related": news.event.related.as_ref().map(Subject::reference),
        });
        let request = Request::new(Method::POST, collection.clone());
        match self.send(request, "application/json", event).await {
            // An earlier try landed after all: the name is the series' own.
            Err(error) if error.is_already_exists() && series.is_some() => patch().await,
            Err(error) if error.is_already_exists() => Ok(()),
            outcome => outcome,
        }
    }

    async fn send(&self, request: Request, content_type: &'static str, body: Value) -> Result<()> {
        let request = request.body(content_type, body.to_string().into()).guard(self.guard.clone());
        self.transport.send(request.timeout(WRITE_TIMEOUT).no_retry()).await?.bytes().await?;
        Ok(())
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Transport | ErrorKind::Timeout)
        || error.code().is_some_and(|code| code == 429 || code >= 500)
}

fn event_name(news: &News) -> String {
    let stamp = news.first.as_nanosecond();
    // Some kinds have names that an event may not, such as `system:node`.
    Some(format!("{}.{stamp:x}", news.subject().name))
        .filter(|name| is_subdomain(name))
        .unwrap_or_else(|| format!("event.{stamp:x}"))
}
