//! A custom kind, rigs that serve it, and ways to see what a reconciler did.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::DynamicObject;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, mpsc};
use windlass::{CacheConfig, CacheOptions, Kind, Object};
pub(crate) use windlass_behaviour::{Rig, object};
use windlass_test::ControlPlane;

/// Its CRD accepts any content, so the server can hold what this type does not know or cannot read.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "core.test", version = "v1", kind = "Thing", namespaced, status = "ThingStatus")]
#[serde(default)]
pub(crate) struct ThingSpec {
    pub(crate) size: u32,
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Part {
    pub(crate) name: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ThingStatus {
    pub(crate) seen: u32,
}

pub(crate) async fn rig() -> Rig {
    rig_with(|config| config).await
}

pub(crate) async fn rig_caching<K: Object<DynamicType = ()>>(options: CacheOptions) -> Rig {
    rig_with(|config| config.kind::<K>(options)).await
}

pub(crate) async fn rig_with(configure: impl FnOnce(CacheConfig) -> CacheConfig) -> Rig {
    LazyLock::force(&LOG);
    Rig::on(plane().await, configure).await
}

/// Has somebody else store a Thing with any spec at all.
pub(crate) async fn raw_thing(rig: &Rig, name: &str, spec: Value) {
    let thing: DynamicObject = object(json!({"metadata": {"name": name}, "spec": spec}));
    rig.other.dynamic(Kind::of::<Thing>()).apply(&thing).await.unwrap();
}

pub(crate) async fn plane() -> &'static ControlPlane {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let plane = ControlPlane::shared().await;
    let mut crd = Thing::crd();
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    crd.spec.versions[0].schema = Some(object(json!({"openAPIV3Schema": anything})));
    INSTALLED.get_or_init(|| plane.install_definition(crd)).await;
    plane
}

pub(crate) fn thing(name: &str, size: u32) -> Thing {
    Thing::new(name, ThingSpec { size, parts: Vec::new() })
}

/// A ConfigMap whose label `colour`, and whose one entry, is `colour`.
pub(crate) fn map(name: &str, colour: &str) -> ConfigMap {
    object(
        json!({"metadata": {"name": name, "labels": {"colour": colour}}, "data": {"colour": colour}}),
    )
}

pub(crate) fn pod(name: &str) -> Pod {
    object(
        json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "a"}]}}),
    )
}

pub(crate) fn colour(map: &ConfigMap) -> &str {
    &map.data.as_ref().unwrap()["colour"]
}

pub(crate) fn paint(colour: &str) -> impl Fn(&mut ConfigMap) + Send {
    move |painted| {
        let ConfigMap { metadata, data, .. } = map("", colour);
        (painted.metadata.labels, painted.data) = (metadata.labels, data);
    }
}

pub(crate) fn names<K: Object>(objects: windlass::Result<Vec<Arc<K>>>) -> Vec<String> {
    objects.unwrap().iter().map(|object| object.name().to_owned()).collect()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: windlass::Result<T>, cause: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

/// What a reconciler reports to its test.
pub(crate) struct Calls<T>(pub(crate) mpsc::UnboundedReceiver<T>);

pub(crate) fn calls<T>() -> (impl Fn(T) + Clone, Calls<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (move |call| _ = sender.send(call), Calls(receiver))
}

impl<T> Calls<T> {
    pub(crate) async fn next(&mut self) -> T {
        let patience = std::time::Duration::from_secs(60);
        tokio::time::timeout(patience, self.0.recv()).await.expect("no call came").unwrap()
    }
}

static LINES: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static LOG: LazyLock<()> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_ansi(false).with_writer(|| LogWriter).init();
});

struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that any test has logged so far, and that hold all of `words`.
pub(crate) fn logged(words: &[&str]) -> Vec<String> {
    LazyLock::force(&LOG);
    let log = String::from_utf8_lossy(&LINES.lock().unwrap()).into_owned();
    log.lines()
        .filter(|line| words.iter().all(|word| line.contains(word)))
        .map(Into::into)
        .collect()
}
