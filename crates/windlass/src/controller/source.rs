//! Where a controller's requests come from.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::plug::{Leads, Plug};
use super::queue::{Queue, Signal};
use super::{Cause, Priority, Request, Trigger};
use crate::cache::{Listener, View};
use crate::object::Endpoint;
use crate::{Client, Key};

/// Something that triggers reconciles: a [`Watch`](super::Watch) with its handler, a channel, a
/// stream or a timer. Give it to [`ControllerBuilder::watches`](super::ControllerBuilder::watches).
///
/// A source runs only while its controller does, so a standby does not drain its channels.
#[must_use]
pub struct Source<R = Key> {
    /// For the status page.
    pub(super) description: String,
    /// The kind to watch, if any.
    pub(super) view: Option<View>,
    /// Whether the controller runs while that kind is not served.
    pub(super) optional: bool,
    pub(super) leads: Leads,
    pub(super) start: Start<R>,
}

/// Starts a source's tasks, and gives the listener for its kind's changes.
pub(super) type Start<R> = Box<dyn FnOnce(Wiring<'_, R>) -> Option<Listener> + Send>;

pub(super) struct Wiring<'a, R> {
    pub(super) queue: &'a Queue<R>,
    pub(super) client: &'a Client,
    pub(super) primary: Option<&'a Endpoint>,
    pub(super) tasks: &'a mut JoinSet<()>,
    pub(super) plug: &'a Plug<R>,
}

impl<R: Request> Source<R> {
    /// Reconciles each request that `requests` yields.
    pub fn stream(requests: impl Stream<Item = R> + Send + 'static) -> Self {
        Self::feed("a stream", requests)
    }

    /// Reconciles each request that is sent to `receiver`.
    pub fn channel(mut receiver: mpsc::Receiver<R>) -> Self {
        Self::feed("a channel", stream::poll_fn(move |cx| receiver.poll_recv(cx)))
    }

    /// Reconciles `request` at the start and then every `period`, which is at least a millisecond.
    pub fn every(period: Duration, request: R) -> Self {
        let ticks = stream::once(async move {
            let mut clock = interval(period.max(Duration::from_millis(1)));
            clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
            stream::poll_fn(move |cx| clock.poll_tick(cx).map(Some))
        });
        let requests = ticks.flatten().map(move |_| request.clone());
        Self { leads: Leads::Anywhere, ..Self::feed(&format!("every {period:?}"), requests) }
    }

    fn feed(description: &str, requests: impl Stream<Item = R> + Send + 'static) -> Self {
        let source = Self::task(description, async move |Plug { queue, .. }| {
            let mut requests = pin!(requests);
            while let Some(request) = requests.next().await {
                queue.add(request, Signal::new(Trigger::new(Cause::External)));
                tokio::task::consume_budget().await;
            }
        });
        Self { leads: Leads::FromOutside, ..source }
    }

    /// A source that is one task, which lives as long as the controller runs.
    pub(super) fn task<F: Future<Output = ()> + Send + 'static>(
        description: &str,
        run: impl FnOnce(Plug<R>) -> F + Send + 'static,
    ) -> Self {
        let start = Box::new(move |wiring: Wiring<'_, R>| {
            wiring.tasks.spawn(run(wiring.plug.clone()));
            None
        });
        let description = description.to_owned();
        Self { description, view: None, optional: false, leads: Leads::Anywhere, start }
    }
}

impl<R> fmt::Debug for Source<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.description).finish()
    }
}

/// Lets a [custom handler](super::Watch::handle) queue requests.
pub struct Enqueue<'a, R = Key> {
    pub(super) queue: &'a Queue<R>,
    pub(super) signal: Signal,
}

impl<R: Request> Enqueue<'_, R> {
    /// Queues `request`, unless it is queued already.
    pub fn add(&self, request: R) {
        self.queue.add(request, self.signal.clone());
    }

    /// Adds with this priority, in place of the one that the change has.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { queue: self.queue, signal: Signal { priority, ..self.signal.clone() } }
    }

    /// Adds after `delay`, unless something else triggers the request sooner.
    #[must_use]
    pub fn after(&self, delay: Duration) -> Self {
        Self { queue: self.queue, signal: Signal { delay, ..self.signal.clone() } }
    }
}

impl<R> fmt::Debug for Enqueue<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Enqueue").field(&self.signal.trigger).finish()
    }
}
