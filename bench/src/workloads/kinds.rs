//! A controller for each of many custom kinds, until each of their few objects was reconciled.

use anyhow::Result;
use bench::{Etcd, parent};
use bench_common::{Parent, numbered_kind};
use futures::stream::{self, StreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionNames,
};
use kube::CustomResourceExt;
use kube::core::ApiResource;

use super::start;
use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::Samples;

const OBJECTS_PER_KIND: usize = 10;
const INSTALLS_AT_ONCE: usize = 16;

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let count = arena.options.size.div_ceil(100);
    let kinds: Vec<_> = (0..count).map(|i| ApiResource::from_gvk(&numbered_kind(i))).collect();
    eprintln!("  installing {count} kinds");
    let install = |kind| arena.plane.install_definition(definition(kind));
    stream::iter(&kinds).for_each_concurrent(INSTALLS_AT_ONCE, install).await;

    let mut etcd = Etcd::connect(&arena.plane).await?;
    let (mut work, mut revision) = (Work::default(), 0);
    for ApiResource { group, api_version, kind, plural, .. } in &kinds {
        for _ in 0..OBJECTS_PER_KIND {
            let mut object = parent(arena.options.seed, work.count, 0);
            object["apiVersion"] = api_version.as_str().into();
            object["kind"] = kind.as_str().into();
            revision = etcd.put(&format!("{group}/{plural}"), &object).await?;
            work.add(revision);
        }
        etcd.wait_until_served(&format!("/apis/{api_version}/{plural}"), revision).await;
    }
    let mut samples = Samples::default();
    for who in arena.turns() {
        start::measure(arena, who, ("kinds", count), work, &mut samples).await?;
    }
    Ok(samples)
}

/// That of a Parent, under other names.
fn definition(ApiResource { group, kind, plural, .. }: &ApiResource) -> CustomResourceDefinition {
    let mut crd = Parent::crd();
    crd.metadata.name = Some(format!("{plural}.{group}"));
    crd.spec.group = group.clone();
    let (kind, plural) = (kind.clone(), plural.clone());
    crd.spec.names = CustomResourceDefinitionNames { kind, plural, ..Default::default() };
    crd
}
