//! What the benchmark's two binaries on Windlass share.

use std::future::ready;

use bench_common::{Tally, WORKERS};
use windlass::ControllerBuilder;
use windlass::prelude::*;

/// A controller that only adds each object's fingerprint to `done`.
pub fn counting<K: Object>(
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
