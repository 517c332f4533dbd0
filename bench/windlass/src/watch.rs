//! Reconciles every object of a kind. The controller makes the typed get itself.

use std::future::ready;

use anyhow::Result;
use bench_common::{Measured, Tally, WORKERS};
use windlass::prelude::*;

pub(crate) async fn run<K: Object + Measured>(manager: &Manager) -> Result<()> {
    let done = Tally::default();
    let tally = done.clone();
    manager.add(Controller::for_kind::<K>().workers(WORKERS.into()).reconcile(
        move |object, _| {
            tally.add(object.fingerprint());
            ready(Ok(Action::done()))
        },
    ))?;
    done.serve().await
}
