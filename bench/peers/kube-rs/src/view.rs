//! Reconciles every Pod through one of the views that bench/src/workloads/views.rs lists.

use std::future::ready;

use anyhow::{Result, bail};
use bench_common::{Measured, Tally, dynamic_fingerprint, version};
use futures::{TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::core::{ApiResource, PartialObjectMeta};
use kube::runtime::Controller;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client};

use crate::spread::dynamic;
use crate::watch::count;
use crate::{reflect, reflect_with};

pub(crate) async fn run(client: Client, view: &str) -> Result<()> {
    let done = Tally::default();
    match view {
        "metadata" => {
            let (store, changes) = reflect::<PartialObjectMeta<Pod>>(client);
            count(Controller::for_stream(changes, store), version, &done);
        }
        "dynamic" => {
            count(dynamic(client, ApiResource::erase::<Pod>(&())), dynamic_fingerprint, &done)
        }
        "transform" => {
            let (store, changes) =
                reflect_with(Api::<Pod>::all(client), (), |pod| pod.status = None);
            let trimmed = |pod: &Pod| if pod.status.is_none() { pod.fingerprint() } else { 0 };
            count(Controller::for_stream(changes, store), trimmed, &done);
        }
        "mapper" => {
            let (store, changes) = reflect::<Pod>(client);
            let with_containers = changes.try_filter(|pod| ready(pod.parts() > 0));
            let own_key = |pod: Pod| pod.spec.is_some().then(|| ObjectRef::from_obj(&pod));
            let controller = Controller::for_stream(stream::pending(), store);
            count(controller.watches_stream(with_containers, own_key), Pod::fingerprint, &done);
        }
        _ => bail!("unknown view {view}"),
    }
    done.serve().await
}
