//! Reconciles objects that are spread over many kinds, or over many namespaces.
//!
//! A store takes one watch only, so each kind and each namespace has a controller of its own.
//! Nothing is asked of discovery: the plurals are guessed.

use anyhow::Result;
use bench_common::{Tally, numbered_kind, tenant, version};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::{ApiResource, DynamicObject};
use kube::runtime::Controller;
use kube::{Api, Client};

use crate::reflect_with;
use crate::watch::count;

pub(crate) async fn namespaces(client: Client, number: usize) -> Result<()> {
    let done = Tally::default();
    for namespace in (0..number).map(tenant) {
        let api = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
        let (store, changes) = reflect_with(api, (), |_| ());
        count(Controller::for_stream(changes, store), version, &done);
    }
    done.serve().await
}

pub(crate) async fn kinds(client: Client, number: usize) -> Result<()> {
    let done = Tally::default();
    for kind in (0..number).map(numbered_kind) {
        count(dynamic(client.clone(), ApiResource::from_gvk(&kind)), version, &done);
    }
    done.serve().await
}

pub(crate) fn dynamic(client: Client, kind: ApiResource) -> Controller<DynamicObject> {
    let (store, changes) = reflect_with(Api::all_with(client, &kind), kind.clone(), |_| ());
    Controller::for_stream_with(changes, store, kind)
}
