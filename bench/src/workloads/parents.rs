//! The Parents and ConfigMaps that `converge` and `children` work on.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bench::Etcd;
use bench_common::Parent;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Resource, ResourceExt};
use serde_json::Value;

use crate::arena::Arena;

const FOLDER: &str = "bench.example.com/parents";

/// Deletes all Parents and their children.
pub(super) async fn clear(arena: &Arena<'_>) -> Result<()> {
    let mut etcd = Etcd::connect(&arena.plane).await?;
    let mut revision = etcd.clear(FOLDER).await?;
    // The API server keeps ConfigMaps of its own in kube-system.
    for namespace in bench::NAMESPACES {
        revision = etcd.clear(&format!("configmaps/{namespace}")).await?;
    }
    etcd.wait_until_served(&ConfigMap::url_path(&(), None), revision).await;
    Ok(())
}

/// Creates or replaces Parents.
pub(super) async fn put(arena: &Arena<'_>, parents: &[Value]) -> Result<()> {
    let mut etcd = Etcd::connect(&arena.plane).await?;
    let mut revision = 0;
    for parent in parents {
        revision = etcd.put(FOLDER, parent).await?;
    }
    etcd.wait_until_served(&Parent::url_path(&(), None), revision).await;
    Ok(())
}

/// All Parents. Fails unless each has exactly the children that it asks for.
pub(super) async fn with_their_children(arena: &Arena<'_>) -> Result<Vec<Parent>> {
    let (client, all) = (arena.plane.kube_client(), Default::default());
    let mut children = HashMap::<_, Vec<_>>::new();
    for child in Api::<ConfigMap>::all(client.clone()).list(&all).await? {
        let owner = child.owner_references().first().map(|owner| owner.uid.clone());
        children.entry(owner).or_default().push(child.data);
    }
    let parents = Api::<Parent>::all(client).list(&all).await?.items;
    for parent in &parents {
        let (name, found) = (parent.name_any(), children.remove(&parent.uid()).unwrap_or_default());
        let wanted = vec![Some(parent.spec.settings.clone()); parent.spec.children as usize];
        ensure!(found == wanted, "{name} has {} children or wrong ones", found.len());
    }
    Ok(parents)
}
