//! The shared control plane, which serves Widgets.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use widget::Widget;
use windlass_behaviour::{Rig, object};
use windlass_test::ControlPlane;

pub(crate) async fn rig() -> Rig {
    Rig::on(plane().await, |cache| cache).await
}

pub(crate) async fn plane() -> &'static ControlPlane {
    ControlPlane::builder().crd::<Widget>().shared().await
}

pub(crate) fn map(name: &str) -> ConfigMap {
    object(json!({"metadata": {"name": name}, "data": {"of": name}}))
}
