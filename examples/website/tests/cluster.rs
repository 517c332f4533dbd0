//! The website operator, against a real kube-apiserver.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use serde_json::json;
use website::{Website, WebsiteSpec};
use windlass::Patch;
use windlass::prelude::*;
use windlass_test::{ControlPlane, eventually};

#[tokio::test]
async fn children_follow_the_spec_and_a_steady_state_costs_no_request() -> windlass::Result<()> {
    let plane = ControlPlane::builder().crd::<Website>().shared().await;
    let (proxy, client) = (plane.proxy().await, Client::new(plane.config()).namespaced("default"));
    let manager = Manager::builder("website").config(proxy.config()).build()?;
    manager.add(website::controller())?;
    tokio::spawn(async move { manager.run().await });
    let ready = async || {
        let site = client.get::<Website>("shop").await.unwrap().unwrap();
        site.status.as_ref().map(|status| Conditions::is_true(&status.conditions, "Ready"))
    };

    let spec = WebsiteSpec { html: "<h1>Shop</h1>".into(), replicas: 2, port: Some(80) };
    let site = client.create(&Website::new("shop", spec)).await?;
    eventually(ready).is(Some(false)).await;
    assert!(client.get::<Service>("shop").await?.unwrap().is_controlled_by(&site));

    // The reconciler runs several times from here on, and applies no child again.
    proxy.take_log();
    let available = json!({"status": {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
    client.patch_status::<Deployment>("shop", Patch::merge(available)).await?;
    eventually(ready).is(Some(true)).await;
    client.edit(&site, |site| site.spec.port = None).await?;
    let status = "patch websites/status default/shop";
    eventually(async || Vec::from_iter(proxy.log().iter().map(|request| request.summary())))
        .is([status, "delete services default/shop", status])
        .await;

    client.patch::<Deployment>("shop", Patch::merge(json!({"spec": {"replicas": 0}}))).await?;
    let replicas =
        async || json!(client.get::<Deployment>("shop").await.unwrap())["spec"]["replicas"].take();
    eventually(replicas).is(2).await;
    Ok(())
}
