//! Triggers every key once a round, for a reconciler that does nothing.

use std::future::ready;

use anyhow::Result;
use bench_common::{Tally, queue_key};
use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{Controller, watcher::Event};
use tokio::sync::mpsc;

use crate::spawn;

pub(crate) async fn run(key_count: usize) -> Result<()> {
    // The controller reconciles only what its store holds.
    let (store, mut writer) = reflector::store();
    let mut keys = Vec::new();
    writer.apply_watcher_event(&Event::Init);
    for (namespace, name) in (0..key_count).map(queue_key) {
        keys.push(ObjectRef::new(&name).within(&namespace));
        let metadata =
            ObjectMeta { name: Some(name), namespace: Some(namespace), ..ObjectMeta::default() };
        writer.apply_watcher_event(&Event::InitApply(ConfigMap { metadata, ..Default::default() }));
    }
    writer.apply_watcher_event(&Event::InitDone);

    let (rounds, mut requested) = mpsc::unbounded_channel();
    let triggers = stream::poll_fn(move |cx| requested.poll_recv(cx)).flat_map(stream::iter);
    let done = Tally::default();
    let tally = done.clone();
    spawn(Controller::for_stream(stream::pending(), store).reconcile_on(triggers), move |object| {
        tally.add(object.metadata.name.as_ref().map_or(0, |name| name.len() as u64));
        ready(Ok(Action::await_change()))
    });
    done.serve_rounds(key_count, async || Ok(rounds.send(keys.clone())?)).await
}
