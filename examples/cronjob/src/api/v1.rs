//! The stored version, whose schedule is one cron expression.

use k8s_openapi::api::batch::v1::JobTemplateSpec;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CronJobStatus, JobPolicy};

/// When to run which Job.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "batch.tutorial.kubebuilder.io", version = "v1", kind = "CronJob", namespaced)]
#[kube(status = "CronJobStatus", doc = "Runs a Job on a schedule.")]
#[serde(rename_all = "camelCase")]
pub struct CronJobSpec {
    /// Minute, hour, day of the month, month and day of the week, in UTC.
    pub schedule: String,
    /// The Job to create at each tick.
    #[schemars(schema_with = "super::any_object")]
    pub job_template: JobTemplateSpec,
    /// The rest of the spec.
    #[serde(flatten)]
    pub policy: JobPolicy,
}
