//! The shared control plane, with Widgets installed.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use widget::Widget;
use windlass_behaviour::{Rig, object};
use windlass_test::ControlPlane;

pub(crate) async fn rig() -> Rig {
    Rig::on(plane().await, |cache| cache).await
}

pub(crate) async fn plane() -> &'static ControlPlane {
    let plane = ControlPlane::shared().await;
    plane.install_crd::<Widget>().await;
    plane
}

pub(crate) fn map(name: &str) -> ConfigMap {
    object(json!({"metadata": {"name": name}, "data": {"of": name}}))
}
