//! A kind's changes as a stream.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::Stream;
use tokio::sync::mpsc;

use super::{Change, Delta, InformerHandle, Subscription};

/// The changes to a kind, from [`Cache::changes`](super::Cache::changes).
///
/// Changes wait in memory until they are taken, so that a slow reader never stalls the watch.
/// Dropping the stream stops the watch, unless something else uses it.
pub struct Changes<K> {
    deltas: mpsc::UnboundedReceiver<Delta>,
    _subscription: Subscription,
    pub(crate) informer: InformerHandle,
    kind: PhantomData<fn() -> K>,
}

impl<K> Changes<K> {
    pub(crate) fn new(informer: InformerHandle) -> Self {
        let (sender, deltas) = mpsc::unbounded_channel();
        let _subscription =
            informer.subscribe(Box::new(move |delta| _ = sender.send(delta.clone())));
        Self { deltas, _subscription, informer, kind: PhantomData }
    }
}

impl<K> Stream for Changes<K> {
    type Item = Change<K>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Change<K>>> {
        self.deltas.poll_recv(cx).map(|delta| delta.map(Change::new))
    }
}

impl<K> std::fmt::Debug for Changes<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Changes").field(self.informer.kind()).finish()
    }
}
