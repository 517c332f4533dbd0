//! Records events, and serves metrics and the status page.

use std::future::ready;
use std::time::Duration;

use anyhow::Result;
use bench_common::{Report, Tally, WORKERS, queue_key, serve, subject};
use futures::stream::{self, StreamExt};
use tokio::sync::mpsc;
use windlass::prelude::*;
use windlass::{ManagerBuilder, ReconcileError};

pub(crate) async fn events(manager: &Manager, reason: &str) -> Result<()> {
    serve(async |_, count| {
        (0..count)
            .for_each(|index| manager.events().normal(&subject(index), reason, "it happened"));
        Ok(Report { count, ..Report::default() })
    })
    .await
}

pub(crate) fn with_pages(builder: ManagerBuilder, addresses: &str) -> ManagerBuilder {
    let (metrics, status) = addresses.split_once(',').unwrap_or_default();
    builder.metrics_address(metrics).metrics_secure(false).status_address(status)
}

pub(crate) async fn fail(manager: &Manager) -> Result<()> {
    let (counts, mut requested) = mpsc::unbounded_channel();
    let keys = stream::poll_fn(move |cx| requested.poll_recv(cx))
        .flat_map(|count| stream::iter(0..count))
        .map(queue_key)
        .map(|(namespace, name)| Key::new(namespace, name));
    let done = Tally::default();
    let tally = done.clone();
    let controller = Controller::named("pages").watches(Source::stream(keys));
    manager.add(controller.workers(WORKERS.into()).reconciler(move |_: Key, _| {
        tally.add(0);
        ready(Err(ReconcileError::retry_after(Duration::from_hours(1), "not yet")))
    }))?;
    serve(async |_, count| {
        counts.send(count as usize)?;
        Ok(done.reach(count).await)
    })
    .await
}
