//! The `widget` binary, against a real kube-apiserver.

use std::process::Stdio;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::CustomResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, from_value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use widget::{Widget, WidgetSpec};
use windlass::prelude::*;
use windlass::{DeleteOptions, Kind, Patch};
use windlass_test::{ControlPlane, Proxy, Requests, eventually};

struct Operator {
    process: Child,
    proxy: Proxy,
    client: Client,
    plane: ControlPlane,
}

impl Operator {
    /// The CRD accepts any content, as a newer or looser one would.
    async fn start() -> Self {
        let mut crd = Widget::crd();
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        crd.spec.versions[0].schema = from_value(json!({"openAPIV3Schema": anything})).unwrap();
        let plane = ControlPlane::builder().definition(crd).start().await.unwrap();
        let proxy = plane.proxy().await;
        let mut command = Command::new(env!("CARGO_BIN_EXE_widget"));
        command
            .arg("--kubeconfig")
            .arg(proxy.kubeconfig())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let client = Client::new(plane.config()).namespaced("default");
        let operator = Self { process: command.spawn().unwrap(), proxy, client, plane };
        operator.client.create(&widget("first", 0)).await.unwrap();
        eventually(async || operator.status("first").await["replicas"].clone()).is(0).await;
        operator.proxy.take_log();
        operator
    }

    async fn kubectl(&self, arguments: &str) {
        let output = self.plane.kubectl().args(arguments.split(' ')).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    async fn stored(&self, name: &str) -> Value {
        json!(self.client.dynamic(Kind::of::<Widget>()).get::<DynamicObject>(name).await.unwrap())
    }

    async fn status(&self, name: &str) -> Value {
        self.stored(name).await["status"].take()
    }

    async fn pods(&self) -> Vec<Arc<Pod>> {
        self.client.list(Query::all()).await.unwrap()
    }
}

fn widget(name: &str, replicas: u32) -> Widget {
    Widget::new(name, WidgetSpec { replicas, image: None })
}

#[tokio::test]
async fn driven_with_kubectl_it_converges_rests_and_cleans_up() {
    let operator = Operator::start().await;
    operator.kubectl("apply -f sample.yaml").await;
    eventually(async || operator.pods().await.len()).is(3).await;

    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let kept = operator.pods().await[2].key();
    operator.client.patch_status::<Pod>(&kept, Patch::merge(ready)).await.unwrap();
    eventually(async || operator.status("sample").await["availableReplicas"].clone()).is(1).await;
    operator.kubectl("scale widget/sample --replicas=1").await;
    operator.kubectl("wait widget/sample --for=condition=Ready --timeout=60s").await;
    assert_eq!(Vec::from_iter(operator.pods().await.iter().map(|pod| pod.key())), [kept]);

    // Reconciles that find nothing to do write nothing.
    operator.proxy.take_log();
    operator.kubectl("annotate widgets,pods --all poke=1").await;
    operator.kubectl("delete widget/first --timeout=60s").await;
    assert_eq!(operator.proxy.log().writes(), ["patch widgets default/first"]);

    operator.kubectl("delete widget/sample --timeout=60s").await;
    assert_eq!(operator.pods().await, []);
}

#[tokio::test]
async fn lagging_watches_cause_no_surplus_no_conflict_and_no_live_read() {
    let operator = Operator::start().await;
    let _lag = operator.proxy.on(Requests::watches()).lag(Duration::from_secs(2));
    for number in 0..40 {
        operator.client.create(&widget(&format!("w{number}"), 3)).await.unwrap();
    }
    eventually(async || operator.pods().await.len() >= 120).is(true).await;
    // Once this has come round, so have the events of everything before it.
    operator.client.create(&widget("last", 0)).await.unwrap();
    eventually(async || operator.status("last").await["replicas"].clone()).is(0).await;

    let log = operator.proxy.log();
    assert_eq!(log.count(Requests::create::<Pod>()), 120);
    assert_eq!(log.count(Requests::all().answered(409)), 0);
    assert_eq!(log.len(), log.count(Requests::writes()), "{log:?}");
}

#[tokio::test]
async fn a_bad_widget_is_named_and_unknown_fields_survive() {
    let mut operator = Operator::start().await;
    let widgets = operator.client.dynamic(Kind::of::<Widget>());
    let create = async |name, spec| {
        let widget: DynamicObject =
            from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        widgets.create(&widget).await.unwrap();
    };
    create("bad", json!({"replicas": 1, "image": 7})).await;
    create("newer", json!({"replicas": 1, "colour": "red"})).await;

    let mut log = BufReader::new(operator.process.stderr.take().unwrap()).lines();
    eventually(async || log.next_line().await.unwrap().unwrap())
        .satisfies(|line| line.contains("default/bad") && line.contains("spec.image"))
        .await;
    eventually(async || operator.status("newer").await["replicas"].clone()).is(1).await;
    let change = json!({"status": {"note": "theirs", "replicas": 9}});
    widgets.patch_status::<DynamicObject>("newer", Patch::merge(change)).await.unwrap();
    eventually(async || operator.status("newer").await["replicas"].clone()).is(1).await;

    let newer = operator.stored("newer").await;
    assert_eq!(newer["spec"], json!({"replicas": 1, "colour": "red"}));
    assert_eq!(newer["status"]["note"], "theirs");
    assert_eq!(newer["metadata"]["finalizers"], json!(["demo.example.com/delete-pods"]));
    widgets.delete_by_key::<DynamicObject>("bad", DeleteOptions::new()).await.unwrap();
    eventually(async || operator.stored("bad").await).is(Value::Null).await;
}
