//! Reconciles every object of a kind. The controller makes the typed get itself.

use std::future::ready;

use anyhow::Result;
use bench_common::{Measured, Tally, WORKERS};
use windlass::ControllerBuilder;
use windlass::prelude::*;

pub(crate) async fn run<K: Object + Measured>(manager: &Manager) -> Result<()> {
    let done = Tally::default();
    manager.add(counting(Controller::for_kind(), K::fingerprint, &done))?;
    done.serve().await
}

/// A controller that only adds each object's fingerprint to `done`.
pub(crate) fn counting<K: Object>(
    controller: ControllerBuilder<K>,
    fingerprint: fn(&K) -> u64,
    done: &Tally,
) -> Controller {
    let done = done.clone();
    controller.workers(WORKERS.into()).reconcile(move |object, _| {
        done.add(fingerprint(&object));
        ready(Ok(Action::done()))
    })
}
