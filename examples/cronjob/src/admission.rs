//! Defaults and checks. Each version has its own webhooks, so a bad schedule is refused before
//! anything tries to convert it.

use windlass::prelude::*;

use crate::schedule::Schedule;
use crate::{ConcurrencyPolicy, JobPolicy, v1, v2};

/// A Job's name may have 63 characters, and we add up to 11.
const LONGEST_NAME: usize = 52;

pub(crate) fn for_v1() -> Webhook<v1::CronJob> {
    Webhook::for_kind()
        .exact_version()
        .defaulter(async |job: &mut v1::CronJob, _: &Admission| default(&mut job.spec.policy))
        .validator(async |job: &v1::CronJob, _: &Admission| validate(job, &job.spec.schedule))
}

pub(crate) fn for_v2() -> Webhook<v2::CronJob> {
    Webhook::for_kind()
        .exact_version()
        .defaulter(async |job: &mut v2::CronJob, _: &Admission| default(&mut job.spec.policy))
        .validator(async |job: &v2::CronJob, _: &Admission| {
            validate(job, &job.spec.schedule.to_string())
        })
}

fn default(policy: &mut JobPolicy) -> Verdict {
    policy.concurrency_policy.get_or_insert(ConcurrencyPolicy::Allow);
    policy.suspend.get_or_insert(false);
    policy.successful_jobs_history_limit.get_or_insert(3);
    policy.failed_jobs_history_limit.get_or_insert(1);
    Ok(())
}

fn validate(cron_job: &impl Object, schedule: &str) -> Verdict {
    if cron_job.is_deleting() {
        return Ok(()); // never stand in the way of removing a finalizer
    }
    let mut errors = FieldErrors::new();
    if cron_job.name().len() > LONGEST_NAME {
        errors.invalid(
            "metadata.name",
            cron_job.name(),
            format!("must be no more than {LONGEST_NAME} characters"),
        );
    }
    if let Err(error) = Schedule::parse(schedule) {
        errors.invalid("spec.schedule", schedule, error);
    }
    errors.verdict()
}
