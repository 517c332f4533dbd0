//! A namespace, a cluster that reaches it through a proxy, and a second client that does not.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::DynamicObject;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, mpsc};
use tokio::task::JoinSet;
use windlass::{CacheConfig, CacheOptions, Client, Cluster, Controller, Kind, Object};
use windlass_test::{ControlPlane, Proxy, Requests, eventually};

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

pub(crate) struct Rig {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) namespace: String,
    pub(crate) proxy: Proxy,
    pub(crate) cluster: Cluster,
    /// The cluster's client, in the namespace.
    pub(crate) client: Client,
    /// Somebody else: no cache and no proxy.
    pub(crate) other: Client,
    controllers: JoinSet<()>,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::with(|config| config).await
    }

    pub(crate) async fn caching<K: Object<DynamicType = ()>>(options: CacheOptions) -> Self {
        Self::with(|config| config.kind::<K>(options)).await
    }

    /// Returns once the declared kinds are watched, with the proxy's log empty.
    pub(crate) async fn with(configure: impl FnOnce(CacheConfig) -> CacheConfig) -> Self {
        LazyLock::force(&LOG);
        let plane = plane().await;
        let (namespace, proxy) = (plane.namespace().await, plane.proxy().await);
        let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces([&namespace]));
        let config = proxy.config();
        let cluster = Cluster::start("rig", config, configure(cache)).unwrap();
        let client = cluster.client().namespaced(&namespace);
        let other = Client::new(plane.config()).namespaced(&namespace);
        let rig =
            Self { plane, namespace, proxy, cluster, client, other, controllers: JoinSet::new() };
        rig.watching().await;
        rig.proxy.take_log();
        rig
    }

    pub(crate) async fn watching(&self) {
        let down = |line: &str| line.starts_with("windlass_cache_watching") && line.ends_with(" 0");
        eventually(async || self.cluster.metrics().render().lines().any(down)).is(false).await;
    }

    pub(crate) fn run(&mut self, controller: Controller) {
        let running = controller.run(self.cluster.clone(), std::future::pending());
        self.controllers.spawn(async { running.await.unwrap() });
    }

    /// The value of the first series whose line starts with `series`.
    pub(crate) fn metric(&self, series: &str) -> Option<f64> {
        let page = self.cluster.metrics().render();
        page.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
    }

    /// The requests since the last call, watches aside.
    pub(crate) fn requests(&self) -> Vec<String> {
        let log = self
            .proxy
            .take_log()
            .filter(Requests::all().matching(|r| r.parameter("watch").is_none()));
        log.iter()
            .map(|request| request.summary().replace(&format!("{}/", self.namespace), ""))
            .collect()
    }

    /// Has somebody else store a Thing with any spec at all.
    pub(crate) async fn raw_thing(&self, name: &str, spec: Value) {
        let thing: DynamicObject = object(json!({"metadata": {"name": name}, "spec": spec}));
        self.other.dynamic(Kind::of::<Thing>()).apply(&thing).await.unwrap();
    }

    /// All that the server holds of an object.
    pub(crate) async fn stored<K: Object<DynamicType = ()>>(&self, name: &str) -> Value {
        json!(self.other.dynamic(Kind::of::<K>()).get::<DynamicObject>(name).await.unwrap())
    }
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

pub(crate) fn object<K: DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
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
