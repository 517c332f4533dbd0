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
    let tally = done.clone();
    spawn(Controller::for_stream(changes, store), move |object| {
        tally.add(object.fingerprint());
        ready(Ok(Action::await_change()))
    });
    done.serve().await
}
