//! Triggers every key once a round, for a reconciler that does nothing.

use std::future::ready;

use anyhow::Result;
use bench_common::{Tally, WORKERS, queue_key};
use futures::stream::{self, StreamExt};
use tokio::sync::mpsc;
use windlass::prelude::*;

pub(crate) async fn run(manager: &Manager, key_count: usize) -> Result<()> {
    let keys = (0..key_count).map(queue_key).map(|(namespace, name)| Key::new(namespace, name));
    let keys: Vec<_> = keys.collect();

    let (rounds, mut requested) = mpsc::unbounded_channel();
    let triggers = stream::poll_fn(move |cx| requested.poll_recv(cx)).flat_map(stream::iter);
    let done = Tally::default();
    let tally = done.clone();
    let controller = Controller::named("queue").watches(Source::stream(triggers));
    manager.add(controller.workers(WORKERS.into()).reconciler(move |key: Key, _| {
        tally.add(key.name().len() as u64);
        ready(Ok(Action::done()))
    }))?;
    done.serve_rounds(key_count, async || Ok(rounds.send(keys.clone())?)).await
}
