//! Keeps exactly the ConfigMaps that each Parent asks for.
//!
//! The library has nothing for this, so it compares by hand. The store has no index of owners, so
//! it finds a Parent's children by their numbered names.

use std::sync::Arc;

use anyhow::Result;
use bench_common::{Parent, Tally};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::Controller;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, ResourceExt};

use crate::converge::child;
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
    let api = Api::<ConfigMap>::namespaced(operator.client.clone(), &namespace);
    let name_of = |index| format!("{name}-{index}");
    let stored = |name: &str| operator.children.get(&ObjectRef::new(name).within(&namespace));

    for name in (0..parent.spec.children).map(name_of) {
        if stored(&name).is_none_or(|child| child.data.as_ref() != Some(&parent.spec.settings)) {
            let intent = Patch::Apply(child(&parent, name.clone()));
            api.patch(&name, &PatchParams::apply("bench").force(), &intent).await?;
        }
    }
    let surplus = (parent.spec.children..).map(name_of).take_while(|name| stored(name).is_some());
    // From the last, so that an interruption leaves no gap in the numbers.
    for name in surplus.collect::<Vec<_>>().iter().rev() {
        api.delete_opt(name, &DeleteParams::default()).await?;
    }
    let generation = (&parent.metadata.uid, parent.metadata.generation);
    operator.done.add_once(generation, parent.spec.children.into());
    Ok(Action::await_change())
}
