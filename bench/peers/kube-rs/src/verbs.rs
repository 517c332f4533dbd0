//! Uses one of the client's verbs on each of some cached objects.
//!
//! kube has no verb that works out a difference, so a changed copy is always saved with a PUT.

use anyhow::{Result, bail};
use bench_common::{
    Observed, PAGE_SIZE, Report, Router, Scaled, VERBS_NAMESPACE, read_objects, serve,
};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{from_value, json};

use crate::{Kind, reflect_with};

const FINALIZER: &str = "bench.example.com/hold";

pub(crate) async fn run(client: Client, argument: &str) -> Result<()> {
    match argument.split_once(':') {
        Some(("custom", file)) => answer::<Router>(client, file).await,
        Some(("deployments", file)) => answer::<Deployment>(client, file).await,
        _ => bail!("expected KIND:FILE"),
    }
}

async fn answer<K: Kind + Scaled + Serialize>(client: Client, file: &str) -> Result<()> {
    let api = Api::<K>::namespaced(client, VERBS_NAMESPACE);
    let (store, changes) = reflect_with(api.clone(), (), |_| ());
    tokio::spawn(changes.for_each(async |_| ()));
    store.wait_until_ready().await?;

    let mut drafts: Vec<K> = read_objects(file)?;
    let mut copies = drafts.clone();
    serve(async |verb, number| {
        let mut read = Vec::new();
        match verb {
            "get" => {
                for draft in &drafts {
                    read.push(api.get(&draft.name_any()).await?);
                }
            }
            "list" => read = list(&api, ListParams::default()).await?,
            "list-paged" => read = list(&api, ListParams::default().limit(PAGE_SIZE)).await?,
            "delete-all" => {
                drop(api.delete_collection(&Default::default(), &Default::default()).await?)
            }
            _ => {
                for (draft, copy) in drafts.iter_mut().zip(&mut copies) {
                    if let Some(reply) = write(&api, verb, number as i32, draft, copy).await? {
                        *copy = reply;
                    }
                }
            }
        }
        let checksum = read.iter().map(K::replicas).sum();
        Ok(Report { count: drafts.len() as u64, checksum, nanos: 0 })
    })
    .await
}

async fn list<K: Kind>(api: &Api<K>, mut params: ListParams) -> Result<Vec<K>> {
    let mut objects = Vec::new();
    loop {
        let page = api.list(&params).await?;
        objects.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}

/// `draft` is the object as its author wrote it, and `copy` as the server last sent it.
async fn write<K: Kind + Scaled + Serialize>(
    api: &Api<K>,
    verb: &str,
    number: i32,
    draft: &mut K,
    copy: &mut K,
) -> Result<Option<K>> {
    let (name, post, patch) = (&draft.name_any(), &Default::default(), &PatchParams::default());
    let apply = &PatchParams::apply("bench").force();
    let spec = || json!({"spec": {"replicas": number}});
    let status = || json!({"status": {"observedGeneration": number}});
    draft.scale(number);
    Ok(Some(match verb {
        "create" => api.create(post, draft).await?,
        "replace" | "update" | "edit" | "create-or-update" | "create-or-patch" => {
            copy.scale(number);
            api.replace(name, post, copy).await?
        }
        "update-status" | "edit-status" => {
            copy.observed().observe(number);
            api.replace_status(name, post, copy).await?
        }
        "patch-merge" => api.patch(name, patch, &Patch::Merge(spec())).await?,
        "patch-strategic" => api.patch(name, patch, &Patch::Strategic(spec())).await?,
        "patch-json" => {
            let replace = json!([{"op": "replace", "path": "/spec/replicas", "value": number}]);
            api.patch(name, patch, &Patch::<()>::Json(from_value(replace)?)).await?
        }
        "patch-status" => api.patch_status(name, patch, &Patch::Merge(status())).await?,
        "add-finalizer" => {
            copy.finalizers_mut().push(FINALIZER.into());
            api.replace(name, post, copy).await?
        }
        "remove-finalizer" => {
            copy.finalizers_mut().retain(|finalizer| finalizer != FINALIZER);
            api.replace(name, post, copy).await?
        }
        "apply" => api.patch(name, apply, &Patch::Apply(draft)).await?,
        "apply-status" => {
            let mut intent = draft.clone();
            intent.observed().observe(number);
            api.patch_status(name, apply, &Patch::Apply(intent)).await?
        }
        "scale" => {
            api.patch_scale(name, patch, &Patch::Merge(spec())).await?;
            return Ok(None);
        }
        "delete" => {
            api.delete(name, &Default::default()).await?;
            return Ok(None);
        }
        _ => bail!("unknown command {verb}"),
    }))
}
