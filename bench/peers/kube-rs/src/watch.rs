//! Reconciles every object of a kind. The controller makes the typed get itself.

use std::future::ready;

use anyhow::Result;
use bench_common::{Measured, Tally};
use kube::Client;
use kube::runtime::Controller;
use kube::runtime::controller::Action;

use crate::{Kind, reflect, spawn};

pub(crate) async fn run<K: Kind + Measured>(client: Client) -> Result<()> {
    let (store, changes) = reflect::<K>(client);
    let done = Tally::default();
    count(Controller::for_stream(changes, store), K::fingerprint, &done);
    done.serve().await
}

/// Runs a controller that only adds each object's fingerprint to `done`.
pub(crate) fn count<K: Kind>(controller: Controller<K>, fingerprint: fn(&K) -> u64, done: &Tally) {
    let done = done.clone();
    spawn(controller, move |object| {
        done.add(fingerprint(&object));
        ready(Ok(Action::await_change()))
    });
}
