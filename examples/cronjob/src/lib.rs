//! Runs Jobs on a schedule: the operator of kubebuilder's tutorial, with both of its API versions.

mod admission;
mod api;
mod reconciler;
mod schedule;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::jiff::Timestamp;
use windlass::prelude::*;

pub use api::{ConcurrencyPolicy, CronJobStatus, JobPolicy, conversion, v1, v2};

/// Adds the controller and the webhooks to `manager`. `clock` tells the time.
pub fn setup(
    manager: &Manager,
    clock: impl Fn() -> Timestamp + Send + Sync + 'static,
) -> windlass::Result<()> {
    let reconcile = move |cron_job, cx| reconciler::reconcile(cron_job, cx, clock());
    manager.add(
        Controller::for_kind::<v1::CronJob>().owns::<Job>().workers(16).reconcile(reconcile),
    )?;
    manager.add(admission::for_v1())?;
    manager.add(admission::for_v2())?;
    manager.add(conversion())
}
