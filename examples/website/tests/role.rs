//! The `website` binary under the role in its own manifests, kept to one namespace.

use k8s_openapi::api::core::v1::Service;
use website::{Website, WebsiteSpec};
use windlass::prelude::*;
use windlass_test::{ControlPlane, eventually};

#[tokio::test]
async fn a_role_in_one_namespace_is_enough_to_apply_and_prune() -> windlass_test::Result<()> {
    let plane = ControlPlane::builder().start().await?;
    let operator = plane.deploy(env!("CARGO_BIN_EXE_website")).flag("--namespaced").start().await?;
    let client = Client::new(plane.config()).namespaced(operator.namespace());
    let life = async {
        let spec = WebsiteSpec { html: "<h1>Shop</h1>".into(), replicas: 1, port: Some(80) };
        let site = client.create(&Website::new("shop", spec)).await.unwrap();
        eventually(async || client.get::<Website>("shop").await.unwrap()?.status.clone()).await;
        assert!(client.get::<Service>("shop").await.unwrap().is_some());

        client.edit(&site, |site| site.spec.port = None).await.unwrap();
        eventually(async || client.get::<Service>("shop").await.unwrap().is_none()).await;
    };
    operator.prove(life).await
}
