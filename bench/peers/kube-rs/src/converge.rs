//! Gives each Parent its ConfigMaps and its status.
//!
//! The store lags behind our own writes, so generated names would lead to duplicates. Fixed names
//! make a repeated create fail harmlessly, and spare a scan of the store for the owner.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bench_common::{Parent, ParentStatus, Tally};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::runtime::Controller;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::{reflect, spawn};

struct Operator {
    client: Client,
    children: Store<ConfigMap>,
    converged: Mutex<HashSet<String>>,
    done: Tally,
}

pub(crate) async fn run(client: Client) -> Result<()> {
    let (parents, parent_changes) = reflect::<Parent>(client.clone());
    let (children, child_changes) = reflect::<ConfigMap>(client.clone());
    let done = Tally::default();
    let operator =
        Arc::new(Operator { client, children, converged: Mutex::default(), done: done.clone() });
    let controller = Controller::for_stream(parent_changes, parents).owns_stream(child_changes);
    spawn(controller, move |parent| reconcile(parent, operator.clone()));
    done.serve().await
}

async fn reconcile(parent: Arc<Parent>, operator: Arc<Operator>) -> kube::Result<Action> {
    let (name, namespace) = (parent.name_any(), parent.namespace().unwrap_or_default());
    for index in 0..parent.spec.children {
        let child_name = format!("{name}-{index}");
        if operator.children.get(&ObjectRef::new(&child_name).within(&namespace)).is_some() {
            continue;
        }
        let child = ConfigMap {
            metadata: ObjectMeta {
                name: Some(child_name),
                owner_references: parent.controller_owner_ref(&()).map(|owner| vec![owner]),
                ..ObjectMeta::default()
            },
            data: Some(parent.spec.settings.clone()),
            ..ConfigMap::default()
        };
        let api = Api::<ConfigMap>::namespaced(operator.client.clone(), &namespace);
        match api.create(&PostParams::default(), &child).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            result => drop(result?),
        }
    }

    let status = ParentStatus { children: parent.spec.children };
    if parent.status.as_ref() != Some(&status) {
        let api = Api::<Parent>::namespaced(operator.client.clone(), &namespace);
        let patch = Patch::Merge(json!({ "status": status }));
        api.patch_status(&name, &PatchParams::default(), &patch).await?;
    }
    if operator.converged.lock().expect("no holder panics").insert(name) {
        operator.done.add(parent.spec.children.into());
    }
    Ok(Action::await_change())
}
