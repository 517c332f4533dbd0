//! Creates a Job at each tick, and clears old ones away.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Resource, ResourceExt};
use windlass::Result;
use windlass::prelude::*;

use crate::ConcurrencyPolicy::{Forbid, Replace};
use crate::schedule::Schedule;
use crate::v1::CronJob;
use crate::{CronJobStatus, JobPolicy};

/// The annotation that tells a Job's tick.
const SCHEDULED_AT: &str = "batch.tutorial.kubebuilder.io/scheduled-at";

pub(crate) async fn reconcile(cron_job: Arc<CronJob>, cx: Context, now: Timestamp) -> Outcome {
    if cron_job.is_deleting() {
        return Ok(Action::done());
    }
    let (client, policy) = (cx.client(), &cron_job.spec.policy);
    let schedule = Schedule::parse(&cron_job.spec.schedule).map_err(ReconcileError::terminal)?;

    let mut jobs = client.list::<Job>(Query::owned_by(&cron_job)).await?;
    jobs.sort_by_key(|job| tick_of(job));
    let mut active: Vec<_> = jobs.iter().filter(|job| is_active(job)).cloned().collect();

    // A tick is done once its Job exists. The status remembers that after the Job has gone.
    let recorded = cron_job.status.as_ref().and_then(|status| status.last_schedule_time.as_ref());
    let mut last_done = recorded.map(|time| time.0).max(jobs.last().and_then(|job| tick_of(job)));

    // Of several missed ticks, only the last is made up for.
    let tick = schedule.up_to(now)?;
    let is_new = Some(tick) > last_done.or(cron_job.creation_timestamp().map(|time| time.0));
    let mut started = Ok(());
    if is_new && may_start(policy, now.duration_since(tick), &active) {
        if policy.concurrency_policy == Some(Replace) {
            for job in active.drain(..) {
                client.delete(&job).await?;
            }
        }
        started = client.create(&job_for(&cron_job, tick)?).await.map(|job| {
            active.push(job);
            last_done = Some(tick);
        });
    }

    let report = |status: &mut CronJobStatus| {
        status.active = active.iter().map(|job| job.object_ref(&())).collect();
        status.last_schedule_time = last_done.map(Time);
        let mut conditions = Conditions::new(&mut status.conditions, &cron_job);
        match (&started, policy.suspend) {
            (Err(error), _) => conditions.set("Available", false, "JobRefused", error.to_string()),
            (_, Some(true)) => conditions.set("Available", false, "Suspended", "no Job will start"),
            _ => conditions.set("Available", true, "Scheduled", "Jobs start on schedule"),
        };
    };
    client.edit_status(&cron_job, report).await?;

    prune(client, &jobs, "Complete", policy.successful_jobs_history_limit).await?;
    prune(client, &jobs, "Failed", policy.failed_jobs_history_limit).await?;
    started?;
    Ok(Action::requeue_after(schedule.after(now)?.duration_since(now).unsigned_abs()))
}

fn may_start(policy: &JobPolicy, delay: SignedDuration, active: &[Arc<Job>]) -> bool {
    policy.suspend != Some(true)
        && policy.starting_deadline_seconds.is_none_or(|deadline| delay.as_secs() <= deadline)
        && (policy.concurrency_policy != Some(Forbid) || active.is_empty())
}

/// Of the Jobs that ended in one way, deletes all but the last `keep`.
async fn prune(client: &Client, jobs: &[Arc<Job>], how: &str, keep: Option<i32>) -> Result<()> {
    let newest_first = jobs.iter().rev().filter(|job| has_ended(job, how));
    for job in newest_first.skip(keep.map_or(usize::MAX, |keep| keep as usize)) {
        client.delete(job).await?;
    }
    Ok(())
}

/// Its name comes from the tick, so the API server would refuse a second Job for it.
fn job_for(cron_job: &CronJob, tick: Timestamp) -> Result<Job> {
    let template = cron_job.spec.job_template.clone();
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
