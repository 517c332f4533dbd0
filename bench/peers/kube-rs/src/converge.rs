//! Gives each Parent its ConfigMaps and its status.
//!
//! The store lags behind our own writes, so generated names would lead to duplicates. Fixed names
//! make a repeated create fail harmlessly, and spare a scan of the store for the owner.

use std::sync::Arc;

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
    done: Tally,
}

pub(crate) async fn run(client: Client) -> Result<()> {
    let (parents, parent_changes) = reflect::<Parent>(client.clone());
    let (children, child_changes) = reflect::<ConfigMap>(client.clone());
    let done = Tally::default();
    let operator = Arc::new(Operator { client, children, done: done.clone() });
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
        let child = child(&parent, child_name);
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
    operator.done.add_once(name, parent.spec.children.into());
    Ok(Action::await_change())
}

pub(crate) fn child(parent: &Parent, name: String) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name),
            owner_references: parent.controller_owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        data: Some(parent.spec.settings.clone()),
        ..ConfigMap::default()
    }
}
