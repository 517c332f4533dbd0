//! Uses one of the client's verbs on each of some cached objects.

use anyhow::{Context, Result, bail};
use bench_common::{
    Observed, PAGE_SIZE, Report, Router, Scaled, VERBS_NAMESPACE, read_objects, serve,
};
use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v1::Scale;
use serde_json::json;
use windlass::prelude::{Arc, Client, Manager, Query};
use windlass::{CacheConfig, CacheOptions, DeleteOptions, Patch, WithStatus};

const FINALIZER: &str = "bench.example.com/hold";

pub(crate) fn cache(argument: &str) -> CacheConfig {
    let options = CacheOptions::new().namespaces([VERBS_NAMESPACE]);
    match argument.starts_with("custom:") {
        true => CacheConfig::new().kind::<Router>(options),
        false => CacheConfig::new().kind::<Deployment>(options),
    }
}

pub(crate) async fn run(manager: &Manager, argument: &str) -> Result<()> {
    manager.cache().wait_for_sync().await;
    match argument.split_once(':') {
        Some(("custom", file)) => answer::<Router, _>(manager.client(), file).await,
        Some(("deployments", file)) => answer::<Deployment, _>(manager.client(), file).await,
        _ => bail!("expected KIND:FILE"),
    }
}

async fn answer<K: Scaled + WithStatus<O, Status: Observed>, O>(
    client: &Client,
    file: &str,
) -> Result<()> {
    let mut drafts: Vec<K> = read_objects(file)?;
    let mut copies: Vec<_> = drafts.iter().cloned().map(Arc::new).collect();
    let (live, all) = (client.live(), || Query::in_namespace(VERBS_NAMESPACE));
    serve(async |verb, number| {
        let mut read: Vec<Arc<K>> = Vec::new();
        match verb {
            "get" => {
                for draft in &drafts {
                    read.push(live.get(draft.key()).await?.context("it is missing")?);
                }
            }
            "list" => read = live.list(all()).await?,
            "list-paged" => read = live.list_paged(all(), PAGE_SIZE).try_collect().await?,
            "delete-all" => {
                client.delete_all::<K>(all().allow_empty_selector(), DeleteOptions::new()).await?
            }
            _ => {
                for (draft, copy) in drafts.iter_mut().zip(&mut copies) {
                    if let Some(reply) = write(client, verb, number as i32, draft, copy).await? {
                        *copy = reply;
                    }
                }
            }
        }
        let checksum = read.iter().map(|object| object.replicas()).sum();
        Ok(Report { count: drafts.len() as u64, checksum, nanos: 0 })
    })
    .await
}

/// `draft` is the object as its author wrote it, and `copy` as the server last sent it.
async fn write<K: Scaled + WithStatus<O, Status: Observed>, O>(
    client: &Client,
    verb: &str,
    number: i32,
    draft: &mut K,
    copy: &Arc<K>,
) -> Result<Option<Arc<K>>> {
    let (scale, observe) = (|o: &mut K| o.scale(number), |o: &mut K| o.observed().observe(number));
    let changed = |change: &dyn Fn(&mut K)| {
        let mut object = K::clone(copy);
        change(&mut object);
        object
    };
    let spec = || json!({"spec": {"replicas": number}});
    let status = || json!({"status": {"observedGeneration": number}});
    draft.scale(number);
    let (draft, key) = (&*draft, copy.key());
    Ok(Some(match verb {
        "create" => client.create(draft).await?,
        "replace" => client.replace(&changed(&scale)).await?,
        "update" => client.update(&changed(&scale)).await?,
        "edit" => client.edit(copy, scale).await?,
        "update-status" => client.update_status(&changed(&observe)).await?,
        "edit-status" => client.edit_status(copy, |status| status.observe(number)).await?,
        "create-or-update" => client.create_or_update(draft, scale).await?.0,
        "create-or-patch" => client.create_or_patch(draft, scale).await?.0,
        "patch-merge" => client.patch(key, Patch::merge(spec())).await?,
        "patch-strategic" => client.patch(key, Patch::strategic(spec())).await?,
        "patch-json" => {
            let replace = json!([{"op": "replace", "path": "/spec/replicas", "value": number}]);
            client.patch(key, Patch::json(replace)).await?
        }
        "patch-status" => client.patch_status(key, Patch::merge(status())).await?,
        "apply" => client.force().apply(draft).await?,
        "apply-status" => {
            let mut intent = draft.clone();
            observe(&mut intent);
            client.force().apply_status(&intent).await?
        }
        _ => {
            match verb {
                "add-finalizer" => client.add_finalizer(copy, FINALIZER).await?,
                "remove-finalizer" => client.remove_finalizer(copy, FINALIZER).await?,
                "scale" => {
                    let scale = client.subresource::<K>(key, "scale");
                    scale.patch::<Scale>(Patch::merge(spec())).await?;
                }
                "delete" => client.delete(copy).await?,
                _ => bail!("unknown command {verb}"),
            }
            return Ok(None);
        }
    }))
}
