//! Restarts, restores and missing CRDs, each on a control plane of its own.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::json;
use widget::Widget;
use windlass::{Client, DeleteOptions, Query};
use windlass_test::{ControlPlane, Requests, eventually};

use super::bounds::FAILURES_TO_THE_CAP;
use super::operator::{Operator, assert_converged, widget, within};

const REWOUND: &str = "etcd has gone back in time";

struct Scene {
    operator: Operator,
    admin: Client,
    plane: ControlPlane,
}

impl Scene {
    async fn without_crd() -> Self {
        let plane = ControlPlane::builder().start().await.unwrap();
        let operator = Operator::start(&plane, plane.admin(), "default", &[]).await;
        Self { operator, admin: Client::new(plane.config()).namespaced("default"), plane }
    }

    /// With the Widget `web` and its two Pods.
    async fn new() -> Self {
        let scene = Self::without_crd().await;
        scene.plane.install_crd::<Widget>().await;
        scene.add("web").await;
        scene
    }

    async fn add(&self, name: &str) {
        self.admin.create(&widget(name, 2)).await.unwrap();
        eventually(async || self.assert_at_rest().await).await;
    }

    async fn scale(&self, name: &str, replicas: u32) {
        let stored = self.admin.get::<Widget>(name).await.unwrap().unwrap();
        self.admin.edit(&stored, |widget| widget.spec.replicas = replicas).await.unwrap();
    }

    async fn assert_at_rest(&self) {
        assert_converged(&self.admin).await;
        self.operator.assert_current(&self.admin).await;
    }

    /// Takes etcd's revision further ahead than a restart of the server will make up for.
    async fn let_time_pass(&self) {
        for number in 0..100 {
            self.admin.create(&super::rig::map(&format!("filler-{number}"))).await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs a control plane of its own"]
async fn deletes_that_were_missed_arrive_after_a_restart() {
    let scene = Scene::new().await;
    let Scene { operator, admin, plane } = &scene;
    let cut_off = operator.proxy.refuse();
    admin
        .delete_all::<Pod>(Query::all().allow_empty_selector(), DeleteOptions::new())
        .await
        .unwrap();
    plane.restart_api_server().await;
    assert!(operator.problems().await.is_some());

    drop(cut_off);
    within(10, "missed deletes", async || scene.assert_at_rest().await).await;
    assert_eq!(operator.proxy.log().count(Requests::create::<Pod>()), 4);
}

#[tokio::test]
#[ignore = "needs a control plane of its own"]
async fn an_etcd_that_was_restored_or_wiped_is_followed() {
    let scene = Scene::new().await;
    let Scene { operator, admin, plane } = &scene;
    let snapshot = plane.snapshot_etcd().await;
    scene.let_time_pass().await;
    scene.scale("web", 1).await;
    scene.add("lost").await;

    plane.stop_api_server().await;
    plane.restore_etcd(&snapshot).await;
    plane.start_api_server().await;
    scene.scale("web", 3).await;
    within(20, "etcd restored", async || scene.assert_at_rest().await).await;
    assert_eq!(admin.get::<Widget>("lost").await.unwrap().map(drop), None);
    assert!(operator.log().contains(REWOUND));

    plane.drain_api_server().await;
    plane.wipe_etcd().await;
    plane.start_api_server().await;
    let empty = json!({"read": {}, "told": {}});
    within(20, "etcd wiped", async || assert_eq!(operator.audit()["pods"], empty)).await;
    eventually(async || operator.audit()["widgets"]["told"].clone()).is(json!({})).await;
    plane.install_crd::<Widget>().await;
    scene.add("anew").await;
}

/// Such a server feeds its watches from a cache that still holds the lost history.
#[tokio::test]
#[ignore = "needs a control plane of its own, and etcd 3.4, with which lists bypass that cache"]
async fn a_server_that_ran_on_through_a_restore_is_named_and_polled() {
    let scene = Scene::new().await;
    let Scene { operator, plane, .. } = &scene;
    let snapshot = plane.snapshot_etcd().await;
    scene.let_time_pass().await;
    scene.add("lost").await;

    plane.restore_etcd(&snapshot).await;
    eventually(async || scene.scale("web", 3).await).await;
    operator.proxy.cut();
    within(20, "etcd restored under a server", async || scene.assert_at_rest().await).await;
    operator.assert_names(&[REWOUND, "must restart"]).await;
    scene.scale("web", 1).await;
    eventually(async || scene.assert_at_rest().await).await;

    plane.restart_api_server().await;
    operator.until_ready().await;
    scene.add("later").await;
}

#[tokio::test]
#[ignore = "needs a control plane of its own"]
async fn a_crd_may_be_absent_arrive_go_and_return() {
    let scene = Scene::without_crd().await;
    let Scene { operator, admin, plane } = &scene;
    let words = ["Widget.demo.example.com", "CRD"];
    for _ in 0..2 {
        within(5, "a missing CRD is named", async || operator.assert_names(&words).await).await;
        eventually(async || operator.audit()["widgets"]["told"].clone()).is(json!({})).await;
        operator.proxy.take_log();
        let misses = || operator.proxy.log().count(Requests::watch::<Widget>());
        eventually(async || misses() >= FAILURES_TO_THE_CAP).await;

        plane.install_crd::<Widget>().await;
        admin.create(&widget("web", 2)).await.unwrap();
        within(10, "a CRD arrives", async || scene.assert_at_rest().await).await;
        operator.until_ready().await;

        let (crd, options) = (Widget::crd_name(), DeleteOptions::new());
        admin.delete_by_key::<CustomResourceDefinition>(crd, options).await.unwrap();
        let stored = async || admin.get::<CustomResourceDefinition>(crd).await.unwrap();
        eventually(async || stored().await.is_none()).await;
        assert_eq!(admin.list::<Pod>(Query::all()).await.unwrap(), [], "the finalizer has run");
    }
}
