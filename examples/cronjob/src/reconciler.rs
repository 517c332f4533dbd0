//! Creates a Job at each tick, and clears old ones away.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use windlass::prelude::*;

use crate::ConcurrencyPolicy::{Forbid, Replace};
use crate::schedule::Schedule;
use crate::v1::CronJob;

/// The annotation that tells a Job's tick.
const SCHEDULED_AT: &str = "batch.tutorial.kubebuilder.io/scheduled-at";

pub(crate) async fn reconcile(cron_job: Arc<CronJob>, cx: Context, now: Timestamp) -> Outcome {
    if cron_job.is_deleting() {
        return Ok(Action::done());
    }
    let (client, policy) = (cx.client(), &cron_job.spec.policy);
    let schedule = Schedule::parse(&cron_job.spec.schedule).map_err(ReconcileError::terminal)?;
    let suspended = policy.suspend == Some(true);

    let mut jobs = client.list::<Job>(Query::owned_by(&cron_job)).await?;
    jobs.sort_by_key(|job| tick_of(job));
    let mut active: Vec<_> = jobs.iter().filter(|job| is_active(job)).cloned().collect();

    // A tick is done once its Job exists. The status remembers that after the Job has gone.
    let recorded = cron_job.status.as_ref().and_then(|status| status.last_schedule_time.as_ref());
    let mut last_done = recorded.map(|time| time.0).max(jobs.last().and_then(|job| tick_of(job)));

    // Of several missed ticks, only the last is made up for.
    let tick = schedule.up_to(now)?;
    let is_new = Some(tick) > last_done.or(cron_job.creation_timestamp().map(|time| time.0));
    let is_late = policy
        .starting_deadline_seconds
        .is_some_and(|limit| now.duration_since(tick).as_secs() > limit);
    let is_blocked = policy.concurrency_policy == Some(Forbid) && !active.is_empty();
    if is_new && !(suspended || is_late || is_blocked) {
        if policy.concurrency_policy == Some(Replace) {
            for job in active.drain(..) {
                client.delete(&job).await?;
            }
        }
        active.push(client.create(&job_for(&cron_job, tick)?).await?);
        last_done = Some(tick);
    }

    client
        .edit_status(&cron_job, |status| {
            status.active = active.iter().map(|job| job.object_ref(&())).collect();
            status.last_schedule_time = last_done.map(Time);
            let reason = if suspended { "Suspended" } else { "Scheduled" };
            Conditions::new(&mut status.conditions, &cron_job).set(
                "Available",
                !suspended,
                reason,
                "",
            );
        })
        .await?;

    for (end, limit) in [
        ("Complete", policy.successful_jobs_history_limit),
        ("Failed", policy.failed_jobs_history_limit),
    ] {
        let newest_first = jobs.iter().rev().filter(|job| has_ended(job, end));
        for job in newest_first.skip(limit.map_or(usize::MAX, |limit| limit as usize)) {
            client.delete(job).await?;
        }
    }

    Ok(Action::requeue_after(schedule.after(now)?.duration_since(now).unsigned_abs()))
}

/// Its name comes from the tick, so the API server would refuse a second Job for it.
fn job_for(cron_job: &CronJob, tick: Timestamp) -> windlass::Result<Job> {
    let template = cron_job.spec.policy.job_template.clone();
    let metadata = template.metadata.unwrap_or_default();
    let mut job = Job { spec: template.spec, ..Job::default() };
    job.metadata.name = Some(format!("{}-{}", cron_job.name(), tick.as_second()));
    job.metadata.labels = metadata.labels;
    job.metadata.annotations = metadata.annotations;
    job.annotations_mut().insert(SCHEDULED_AT.to_owned(), tick.to_string());
    job.set_controller(cron_job)?;
    Ok(job)
}

fn tick_of(job: &Job) -> Option<Timestamp> {
    job.annotations().get(SCHEDULED_AT)?.parse().ok()
}

fn is_active(job: &Job) -> bool {
    !(job.is_deleting() || has_ended(job, "Complete") || has_ended(job, "Failed"))
}

fn has_ended(job: &Job, how: &str) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == how && condition.status == "True")
}
