//! The CronJob kind. Its two versions differ only in how they write the schedule.

pub mod v1;
pub mod v2;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use windlass::prelude::*;

/// Stores v1, and converts v2 to and from it.
pub fn conversion() -> Conversion<v1::CronJob> {
    Conversion::hub().spoke::<v2::CronJob>()
}

/// Whether a Job starts, and what to do about earlier ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobPolicy {
    /// How many seconds after its tick a Job may still start.
    #[schemars(range(min = 0))]
    pub starting_deadline_seconds: Option<i64>,
    /// What to do at a tick if a Job is still running. The default is Allow.
    pub concurrency_policy: Option<ConcurrencyPolicy>,
    /// Starts no more Jobs, and leaves running ones alone.
    pub suspend: Option<bool>,
    /// How many completed Jobs to keep. The default is 3.
    #[schemars(range(min = 0))]
    pub successful_jobs_history_limit: Option<i32>,
    /// How many failed Jobs to keep. The default is 1.
    #[schemars(range(min = 0))]
    pub failed_jobs_history_limit: Option<i32>,
}

/// What to do at a tick if a Job is still running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    /// Run both.
    Allow,
    /// Wait for it to finish.
    Forbid,
    /// Delete it.
    Replace,
}

/// What the operator has seen and done.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronJobStatus {
    /// The Jobs that are running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<ObjectReference>,
    /// The last tick for which a Job was created.
    pub last_schedule_time: Option<Time>,
    /// `Available` says whether Jobs are being scheduled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// A Job's full schema would make the CRD too large for `kubectl apply`, and would lag behind the
/// cluster's. The webhooks check the template's types.
fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
