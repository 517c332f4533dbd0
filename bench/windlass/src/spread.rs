//! Reconciles objects that are spread over many kinds, or over many namespaces.

use anyhow::Result;
use bench_common::{Tally, numbered_kind, tenant, version};
use bench_windlass::counting;
use k8s_openapi::api::core::v1::ConfigMap;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions};

pub(crate) fn cache(namespaces: usize) -> CacheConfig {
    CacheConfig::new().defaults(CacheOptions::new().namespaces((0..namespaces).map(tenant)))
}

pub(crate) async fn namespaces(manager: &Manager) -> Result<()> {
    let done = Tally::default();
    manager.add(counting(Controller::for_kind::<ConfigMap>(), version, &done))?;
    done.serve().await
}

pub(crate) async fn kinds(manager: &Manager, count: usize) -> Result<()> {
    let done = Tally::default();
    for kind in (0..count).map(numbered_kind) {
        let watch = Watch::dynamic(Kind::new(&kind.api_version(), &kind.kind));
        manager.add(counting(Controller::for_watch(watch), version, &done))?;
    }
    done.serve().await
}
