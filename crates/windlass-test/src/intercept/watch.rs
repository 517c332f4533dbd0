//! Lags and holds the events of one watch.

use std::sync::Arc;

use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::rule::{ActiveRule, Fault};
use super::{Body, LoggedRequest};

pub(super) struct OpenWatch {
    request: LoggedRequest,
    rules: Mutex<Vec<Arc<ActiveRule>>>,
}

impl OpenWatch {
    pub(super) fn new(request: &LoggedRequest, rules: &[Arc<ActiveRule>]) -> Arc<Self> {
        Arc::new(Self { request: request.clone(), rules: Mutex::new(rules.to_vec()) })
    }

    /// Submits to a rule that was made after the watch opened, if that rule wants it.
    pub(super) fn offer(&self, rule: &Arc<ActiveRule>) {
        if rule.takes(&self.request) {
            let mut rules = self.rules.lock();
            rules.retain(|rule| !rule.ended.is_cancelled());
            rules.push(rule.clone());
        }
    }

    pub(super) fn is_delivering(&self) -> bool {
        let holds = |rule: &Arc<ActiveRule>| {
            matches!(rule.fault, Fault::Hold) && !rule.ended.is_cancelled()
        };
        Arc::strong_count(self.request.in_transit()) > 1 && !self.rules.lock().iter().any(holds)
    }

    /// `events`, each at the time that the rules allow.
    pub(super) fn relay(self: Arc<Self>, mut events: Body) -> Body {
        // Read apart from delivery, so that each piece bears the time when the server sent it.
        let (sender, queue) = mpsc::unbounded_channel();
        let request = self.request.clone();
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let piece = events.frame().await;
                let is_last = !matches!(piece, Some(Ok(_)));
                if sender.send((Instant::now(), piece, request.in_transit().clone())).is_err()
                    || is_last
                {
                    break;
                }
            }
        }));
        let start = (self, queue, reader, None);
        let pieces = stream::unfold(start, |(watch, mut queue, reader, previous)| async {
            drop(previous);
            let (sent, piece, in_transit) = queue.recv().await?;
            watch.wait_until_due(sent).await;
            Some((piece?, (watch, queue, reader, Some(in_transit))))
        });
        StreamBody::new(pieces).boxed_unsync()
    }

    async fn wait_until_due(&self, sent: Instant) {
        while let Some(rule) = self.obstacle(sent) {
            match rule.fault {
                Fault::Lag(by) => _ = rule.ended.run_until_cancelled(sleep_until(sent + by)).await,
                _ => rule.ended.cancelled().await,
            }
        }
    }

    fn obstacle(&self, sent: Instant) -> Option<Arc<ActiveRule>> {
        let rules = self.rules.lock();
        let mut in_force = rules.iter().filter(|rule| !rule.ended.is_cancelled());
        let found = in_force.find(|rule| match rule.fault {
            Fault::Lag(by) => sent.elapsed() < by,
            Fault::Hold => true,
            _ => false,
        });
        found.cloned()
    }
}
