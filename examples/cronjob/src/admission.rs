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
        .validator(async |job: &v1::CronJob, admission: &Admission| {
            validate(job, admission, |job| job.spec.schedule.clone())
        })
}

pub(crate) fn for_v2() -> Webhook<v2::CronJob> {
    Webhook::for_kind()
        .exact_version()
        .defaulter(async |job: &mut v2::CronJob, _: &Admission| default(&mut job.spec.policy))
        .validator(async |job: &v2::CronJob, admission: &Admission| {
            validate(job, admission, |job| job.spec.schedule.to_string())
        })
}

fn default(policy: &mut JobPolicy) -> Verdict {
    policy.concurrency_policy.get_or_insert(ConcurrencyPolicy::Allow);
    policy.suspend.get_or_insert(false);
    policy.successful_jobs_history_limit.get_or_insert(3);
    policy.failed_jobs_history_limit.get_or_insert(1);
    Ok(())
}

fn validate<K: Object>(
    cron_job: &K,
    admission: &Admission,
    schedule_of: fn(&K) -> String,
) -> Verdict {
    let (name, schedule) = (cron_job.name(), schedule_of(cron_job));
    // What is stored already passes, so that nothing stands in the way of removing a finalizer.
    if matches!(admission.old_object(), Ok(Some(old)) if schedule_of(&old) == schedule) {
        return Ok(());
    }
    let mut errors = FieldErrors::new();
    if name.len() > LONGEST_NAME {
        let limit = format!("must be no more than {LONGEST_NAME} characters");
        errors.invalid("metadata.name", name, limit);
    }
    if let Err(error) = Schedule::parse(&schedule) {
        errors.invalid("spec.schedule", &schedule, error);
    }
    errors.verdict()
}
