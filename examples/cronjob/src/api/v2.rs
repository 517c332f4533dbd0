//! The version whose schedule has a field for each part.

use std::fmt::{self, Display};

use k8s_openapi::api::batch::v1::JobTemplateSpec;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CronJobStatus, JobPolicy, v1};

/// When to run which Job.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "batch.tutorial.kubebuilder.io", version = "v2", kind = "CronJob", namespaced)]
#[kube(status = "CronJobStatus", doc = "Runs a Job on a schedule.")]
#[serde(rename_all = "camelCase")]
pub struct CronJobSpec {
    /// When to run, in UTC.
    pub schedule: CronSchedule,
    /// The Job to create at each tick.
    #[schemars(schema_with = "super::any_object")]
    pub job_template: JobTemplateSpec,
    /// The rest of the spec.
    #[serde(flatten)]
    pub policy: JobPolicy,
}

/// The parts of a cron expression. One that is left out is `*`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronSchedule {
    /// From 0 to 59.
    pub minute: Option<String>,
    /// From 0 to 23.
    pub hour: Option<String>,
    /// From 1 to 31.
    pub day_of_month: Option<String>,
    /// From 1 to 12, or JAN to DEC.
    pub month: Option<String>,
    /// From 0 to 6, or SUN to SAT.
    pub day_of_week: Option<String>,
}

impl Display for CronSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.minute, &self.hour, &self.day_of_month, &self.month, &self.day_of_week];
        f.write_str(&parts.map(|part| part.as_deref().unwrap_or("*")).join(" "))
    }
}

impl From<CronJob> for v1::CronJob {
    fn from(CronJob { metadata, spec, status }: CronJob) -> Self {
        let CronJobSpec { schedule, job_template, policy } = spec;
        let spec = v1::CronJobSpec { schedule: schedule.to_string(), job_template, policy };
        Self { metadata, spec, status }
    }
}

impl TryFrom<v1::CronJob> for CronJob {
    type Error = anyhow::Error;

    fn try_from(v1::CronJob { metadata, spec, status }: v1::CronJob) -> anyhow::Result<Self> {
        let v1::CronJobSpec { schedule, job_template, policy } = spec;
        let [minute, hour, day_of_month, month, day_of_week] =
            crate::schedule::parts(&schedule)?.map(|part| (part != "*").then(|| part.to_owned()));
        let schedule = CronSchedule { minute, hour, day_of_month, month, day_of_week };
        Ok(Self { metadata, spec: CronJobSpec { schedule, job_template, policy }, status })
    }
}
