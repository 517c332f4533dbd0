//! Which Jobs are created and deleted, and when.

use kube::ResourceExt;
use serde_json::json;
use windlass::prelude::*;
use windlass_test::eventually;

use crate::operator::Operator;

const NONE: [i64; 0] = [];

#[tokio::test]
async fn each_tick_gets_one_job_from_the_template() {
    let operator = Operator::start().await;
    let cron_job = operator.create("a", json!({})).await.unwrap();
    assert_eq!(operator.at(0, 0).await, [0]);
    assert_eq!(operator.at(0, 3599).await, [0]);
    assert_eq!(operator.at(1, 0).await, [0, 1]);

    let (job, status) = (operator.job(1).await, operator.status().await);
    assert!(job.is_controlled_by(&cron_job) && job.labels()["from"] == "template");
    assert_eq!(
        (status.active.len(), status.last_schedule_time.unwrap().0),
        (2, operator.time_at(1, 0))
    );
    assert!(Conditions::is_true(&status.conditions, "Available"));
}

#[tokio::test]
async fn it_wakes_by_itself_for_the_next_tick() {
    let operator = Operator::start().await;
    operator.create("a", json!({})).await.unwrap();
    assert_eq!(operator.at(0, 3599).await, [0]);
    operator.set_clock(1, 0);
    eventually(async || operator.hours().await).is([0, 1]).await;
}

#[tokio::test]
async fn a_tick_is_not_repeated_after_a_deletion_a_restart_or_a_clock_that_goes_back() {
    let mut operator = Operator::start().await;
    operator.create("a", json!({})).await.unwrap();
    assert_eq!(operator.at(1, 0).await, [1]);
    operator.client.delete(&operator.job(1).await).await.unwrap();
    operator.restart().await;
    assert_eq!(operator.at(1, 5).await, NONE);
    assert_eq!(operator.at(0, 5).await, NONE);
}

#[tokio::test]
async fn only_the_last_missed_tick_is_made_up_for_and_only_within_the_deadline() {
    let operator = Operator::start().await;
    operator.create("a", json!({"startingDeadlineSeconds": 60})).await.unwrap();
    assert_eq!(operator.at(0, 61).await, NONE);
    assert_eq!(operator.at(10_000, 60).await, [10_000]);
}

#[tokio::test]
async fn forbid_waits_for_the_running_job() {
    let operator = Operator::start().await;
    operator.create("a", json!({"concurrencyPolicy": "Forbid"})).await.unwrap();
    assert_eq!(operator.at(0, 0).await, [0]);
    assert_eq!(operator.at(1, 0).await, [0]);
    operator.end(0, "Complete").await;
    eventually(async || operator.hours().await).is([0, 1]).await;
}

#[tokio::test]
async fn replace_deletes_the_running_job() {
    let operator = Operator::start().await;
    operator.create("a", json!({"concurrencyPolicy": "Replace"})).await.unwrap();
    assert_eq!(operator.at(0, 0).await, [0]);
    assert_eq!(operator.at(1, 0).await, [1]);
    assert_eq!(operator.status().await.active.len(), 1);
}

#[tokio::test]
async fn a_suspended_cron_job_starts_nothing() {
    let operator = Operator::start().await;
    operator.create("a", json!({"suspend": true})).await.unwrap();
    assert_eq!(operator.at(0, 0).await, NONE);
    assert_eq!(operator.status().await.conditions[0].reason, "Suspended");
    operator.patch(json!({"spec": {"suspend": false}})).await;
    eventually(async || operator.hours().await).is([0]).await;
}

#[tokio::test]
async fn history_keeps_the_newest_of_each_outcome() {
    let operator = Operator::start().await;
    operator.create("a", json!({"successfulJobsHistoryLimit": 2})).await.unwrap();
    for (hour, how) in (0..).zip(["Complete", "Failed", "Complete", "Failed", "Complete"]) {
        operator.at(hour, 0).await;
        operator.end(hour, how).await;
    }
    assert_eq!(operator.at(4, 1).await, [2, 3, 4]);
    assert_eq!(operator.status().await.active, []);

    operator.patch(json!({"spec": {"successfulJobsHistoryLimit": 0}})).await;
    assert_eq!(operator.at(4, 2).await, [3]);
}

#[tokio::test]
async fn a_job_that_the_server_refuses_shows_in_the_status() {
    let operator = Operator::start().await;
    operator.create("a", json!({"jobTemplate": {}})).await.unwrap();
    operator.set_clock(0, 0);
    operator.patch(json!({"spec": {"startingDeadlineSeconds": 60}})).await;
    let reason = async || operator.status().await.conditions[0].reason.clone();
    eventually(reason).is("JobRefused").await;
}
