use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{Measured, Report};

/// The label that all Pods of one workload share.
pub const APP_LABEL: &str = "app";

/// How many Pods `get-hot` reads in turn.
pub const HOT_PODS: usize = 16;

/// What the `read` program asks its cache for.
pub struct Survey {
    /// The values of [`APP_LABEL`], in order.
    pub apps: Vec<String>,
    /// The namespace and name of the first [`HOT_PODS`] Pods by name.
    pub hot: Vec<(String, String)>,
}

impl Survey {
    /// Takes stock of all cached Pods.
    pub fn of(pods: &[Arc<Pod>]) -> Self {
        let mut apps: Vec<_> =
            pods.iter().filter_map(|pod| pod.labels().get(APP_LABEL).cloned()).collect();
        apps.sort();
        apps.dedup();
        let mut hot: Vec<_> =
            pods.iter().map(|pod| (pod.namespace().unwrap_or_default(), pod.name_any())).collect();
        hot.sort_by(|a, b| a.1.cmp(&b.1));
        hot.truncate(HOT_PODS);
        Self { apps, hot }
    }
}

/// The number of containers in `pods`.
pub fn count_parts(pods: &[Arc<Pod>]) -> u64 {
    pods.iter().map(|pod| pod.parts()).sum()
}

impl Report {
    /// Times `turns` calls of `read`, which is given the turn and returns the parts that it saw.
    pub async fn time(turns: u64, read: impl AsyncFn(usize) -> Result<u64>) -> Result<Self> {
        let (start, mut checksum) = (Instant::now(), 0);
        for turn in 0..turns as usize {
            checksum += read(turn).await?;
        }
        Ok(Self { count: turns, checksum, nanos: start.elapsed().as_nanos() as u64 })
    }
}
