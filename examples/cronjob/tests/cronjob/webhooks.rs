//! Defaults, refusals and conversion.

use cronjob::{ConcurrencyPolicy, conversion};
use serde_json::json;
use windlass_test::assert_round_trip;

use crate::operator::Operator;

#[tokio::test]
async fn defaults_fill_only_what_is_unset() {
    let operator = Operator::start().await;
    let policy = &operator.create("a", json!({})).await.unwrap().spec.policy;
    assert_eq!(
        (policy.concurrency_policy, policy.suspend),
        (Some(ConcurrencyPolicy::Allow), Some(false))
    );
    assert_eq!(
        (policy.successful_jobs_history_limit, policy.failed_jobs_history_limit),
        (Some(3), Some(1))
    );

    let chosen = operator.create("b", json!({"failedJobsHistoryLimit": 0})).await.unwrap();
    assert_eq!(chosen.spec.policy.failed_jobs_history_limit, Some(0));
}

#[tokio::test]
async fn a_bad_schedule_or_a_long_name_is_invalid() {
    let operator = Operator::start().await;
    let faults = async |name: &str, schedule: &str| match operator
        .create(name, json!({"schedule": schedule}))
        .await
    {
        Ok(_) => Vec::new(),
        Err(error) => {
            assert!(error.is_invalid(), "{error}");
            error
                .status()
                .unwrap()
                .details
                .clone()
                .unwrap()
                .causes
                .into_iter()
                .map(|cause| cause.field)
                .collect()
        }
    };
    for schedule in ["", "soon", "@daily", "* * * * * *", "61 * * * *", "*/0 * * * *", "0 0 30 2 *"]
    {
        assert_eq!(faults("a", schedule).await, ["spec.schedule"], "{schedule}");
    }
    assert_eq!(faults(&"a".repeat(53), "soon").await, ["metadata.name", "spec.schedule"]);
    assert!(faults(&"a".repeat(52), "0/15 9-17 ? jan,JUL MON-FRI").await.is_empty());
}

#[test]
fn conversion_loses_nothing() {
    let container = json!({"name": "a", "image": "a", "fromTheFuture": true});
    let template =
        json!({"spec": {"fromTheFuture": 1, "template": {"spec": {"containers": [container]}}}});
    for (version, schedule) in
        [("v1", json!("*/5 * 1 * SUN")), ("v2", json!({"hour": "3", "month": "1-6"}))]
    {
        let object = json!({
            "apiVersion": format!("batch.tutorial.kubebuilder.io/{version}"),
            "kind": "CronJob",
            "metadata": {"name": "a", "labels": {"a": "b"}},
            "spec": {"schedule": schedule, "jobTemplate": template, "suspend": true},
            "status": {"lastScheduleTime": "2027-01-01T00:00:00Z", "active": [{"name": "a-1"}]},
        });
        assert_round_trip(&conversion(), &object);
    }
}

#[test]
fn a_mistyped_field_of_the_template_is_named() {
    let spec = json!({"schedule": {}, "jobTemplate": {"spec": {"parallelism": "two"}}});
    let object = json!({"apiVersion": "batch.tutorial.kubebuilder.io/v2", "kind": "CronJob", "metadata": {}, "spec": spec});
    let error = conversion().convert(&object, "batch.tutorial.kubebuilder.io/v1").unwrap_err();
    assert!(error.to_string().contains("spec.jobTemplate.spec.parallelism"), "{error}");
}
