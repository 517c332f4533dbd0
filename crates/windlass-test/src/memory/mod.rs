//! An API server in memory.
//!
//! A request passes the [interceptor](crate::intercept), and is then answered by [`verbs`] under one
//! lock on the [`store`], with no waiting. [`garbage`] is collected before that lock is released.

mod builtin;
mod discovery;
mod errors;
mod fields;
mod garbage;
mod kind;
pub(crate) mod object;
mod schema;
mod seed;
mod store;
mod strategic;
mod validate;
mod verbs;

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use kube::{CustomResourceExt, Resource};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower::util::BoxCloneSyncService;
use windlass::AsKey;
use windlass::{Client, Config};

use self::object::{Object, text};
use self::store::{Key, Store};
use crate::error::{Doing, Error, OrFail, Result};
use crate::files;
use crate::intercept::{
    Body, Interceptor, LoggedRequest, Reply, RequestLog, Requests, RuleBuilder,
};

pub(crate) type Service =
    BoxCloneSyncService<Request<kube::client::Body>, Response<Body>, io::Error>;

/// A Kubernetes API server that lives in the test's memory, under the real client and cache.
///
/// It needs no binary, socket or thread, and keeps time by tokio's clock, so with
/// `#[tokio::test(start_paused = true)]` an hour takes no time. Clones are handles to one server.
///
/// It models what reconcilers lean on: versions and conflicts, generations, finalizers, garbage
/// collection, selectors, watches, and all four kinds of patch with field ownership. It has no RBAC
/// and no admission, and of the defaulting and validation of built-in kinds only a little. The
/// manual's page on testing has the full list.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use windlass_test::MemoryServer;
///
/// # #[tokio::main] async fn main() -> windlass::Result<()> {
/// let server = MemoryServer::new();
/// let mut map = ConfigMap::default();
/// map.metadata.name = Some("settings".into());
/// let map = server.add(map);
///
/// server.client().delete(&map).await?;
/// assert!(server.list::<ConfigMap>().is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct MemoryServer {
    store: Arc<Mutex<Store>>,
    pub(crate) interceptor: Interceptor,
}

impl fmt::Debug for MemoryServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryServer").finish_non_exhaustive()
    }
}

impl Default for MemoryServer {
    fn default() -> Self {
        Self::new()
    }
}

/// Setting up. These methods and the reads below act at once, and pass by rules and the log.
impl MemoryServer {
    /// A server with the built-in kinds and namespaces, and nothing else.
    pub fn new() -> Self {
        let mut store = Store::new();
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            store.seed_namespace(name).or_fail();
        }
        Self::of(store)
    }

    fn of(store: Store) -> Self {
        Self { store: Arc::new(Mutex::new(store)), interceptor: Interceptor::default() }
    }

    /// Serves a custom kind too.
    #[must_use]
    #[track_caller]
    pub fn crd<K: CustomResourceExt>(self) -> Self {
        self.add(windlass::test_hooks::definition_of::<K>());
        self
    }

    /// Creates `object` with its status, and returns it as stored.
    ///
    /// Its namespace is `default` unless it names one, which is then created too. With a deletion
    /// timestamp it starts out being deleted.
    ///
    /// # Panics
    ///
    /// If the server refuses it, or collects it at once because its owners do not exist.
    #[track_caller]
    pub fn add<K: Serialize + DeserializeOwned>(&self, object: K) -> K {
        let object = serde_json::to_value(object).doing("serialize an object").or_fail();
        let what = format!("add {}", label(&object));
        let stored = self.store.lock().seed(object).doing(&what);
        stored.and_then(|stored| serde_json::from_value(stored).doing(&what)).or_fail()
    }

    /// [Adds](Self::add) every object in a YAML or JSON file, or in the files directly in a folder.
    /// CRDs and namespaces go first, and a `Kustomization` is passed over.
    ///
    /// # Errors
    ///
    /// If the path yields no object, or one is refused. The server is then left as it was.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut objects = files::read_objects(path.as_ref())?;
        objects.retain(|(file, it)| {
            it["kind"] != "Kustomization" && file.file_stem().is_none_or(|it| it != "kustomization")
        });
        if objects.is_empty() {
            return Err(Error::new(format!("{} holds no object", path.as_ref().display())));
        }
        objects.sort_by_key(|(_, it)| {
            !matches!(text(&it["kind"]), "CustomResourceDefinition" | "Namespace")
        });
        let seed_all = |store: &mut Store| {
            objects.iter().try_for_each(|(file, object)| {
                let seeded = store.seed(object.clone());
                seeded.map(drop).doing(format_args!(
                    "add {} from {}",
                    label(object),
                    file.display()
                ))
            })
        };
        let mut store = self.store.lock();
        seed_all(&mut store.fork())?;
        seed_all(&mut store)
    }

    /// A separate server that starts with the objects of this one, and with no rules.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self::of(self.store.lock().fork())
    }
}

/// Looking at it. These panic if `K` is not served or an object does not decode.
impl MemoryServer {
    /// The object with this key, as a client takes it. The namespace is `default` unless given.
    #[track_caller]
    pub fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        key: impl AsKey,
    ) -> Option<K> {
        let (namespace, name) = key.as_key();
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let is_named = |key: &Key| key.name == name && ["", namespace].contains(&&*key.namespace);
        self.read(is_named).or_fail().pop()
    }

    /// Every `K`, by namespace and name.
    #[track_caller]
    pub fn list<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Vec<K> {
        self.read(|_| true).or_fail()
    }

    fn read<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        wanted: impl Fn(&Key) -> bool,
    ) -> Result<Vec<K>> {
        let store = self.store.lock();
        let kind =
            store.served(&json!({ "apiVersion": K::api_version(&()), "kind": K::kind(&()) }))?;
        let decode = |stored: &Value| {
            let object = kind.view(stored).map_err(|status| Error::new(status.message))?;
            serde_json::from_value(object).doing(format_args!("decode {}", label(stored)))
        };
        store
            .range(&kind.storage(), "")
            .filter(|(key, _)| wanted(key))
            .map(|(_, it)| decode(it))
            .collect()
    }

    pub(crate) fn objects(&self) -> Vec<Arc<Value>> {
        self.store.lock().objects.values().cloned().collect()
    }
}

/// Talking to it.
impl MemoryServer {
    /// What the code under test connects with. Its requests are logged and subject to rules.
    pub fn config(&self) -> Config {
        Config::from_service(self.intercepted())
    }

    /// A `kube` client for the code under test, logged and subject to rules.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn kube_client(&self) -> kube::Client {
        kube::Client::new(self.intercepted(), "default")
    }

    /// A client for the test itself. It has no cache, and passes by rules and the log.
    pub fn client(&self) -> Client {
        let server = self.clone();
        let direct = service(move |request| {
            let (response, _) = server.answer(LoggedRequest::new(request));
            Box::pin(async { Ok(response) })
        });
        Client::new(Config::from_service(direct)).field_manager("test")
    }

    /// Begins a rule for some requests.
    pub fn on(&self, requests: Requests) -> RuleBuilder<'_> {
        self.interceptor.on(requests)
    }

    /// The requests so far.
    pub fn log(&self) -> RequestLog {
        self.interceptor.log()
    }

    /// The requests so far, which the server then forgets.
    pub fn take_log(&self) -> RequestLog {
        self.interceptor.take_log()
    }

    /// Ends every watch and forgets all history, as a restart of a real server does. A watch that
    /// had fallen behind has to list again.
    pub fn restart(&self) {
        let mut store = self.store.lock();
        *store = store.fork();
    }

    fn intercepted(&self) -> Service {
        let server = self.clone();
        self.intercepted_by(move |request| {
            let (response, _) = server.answer(request);
            Box::pin(async { Ok(response) })
        })
    }

    /// A service that logs requests, applies the rules, and leaves the rest to `answer`.
    pub(crate) fn intercepted_by(
        &self,
        answer: impl Fn(LoggedRequest) -> BoxFuture<'static, Reply> + Clone + Send + Sync + 'static,
    ) -> Service {
        let interceptor = self.interceptor.clone();
        service(move |request| {
            let (interceptor, answer) = (interceptor.clone(), answer.clone());
            Box::pin(async move { interceptor.handle(request, answer).await })
        })
    }

    /// The response, and whether anything changed.
    pub(crate) fn answer(&self, request: LoggedRequest) -> (Response<Body>, bool) {
        let mut store = self.store.lock();
        let before = store.revision;
        (store.answer(request), store.revision != before)
    }
}

fn service(
    answer: impl Fn(Request<Bytes>) -> BoxFuture<'static, Reply> + Clone + Send + Sync + 'static,
) -> Service {
    Service::new(tower::service_fn(move |request: Request<kube::client::Body>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            answer(Request::from_parts(head, body.collect_bytes().await.map_err(io::Error::other)?))
                .await
        }
    }))
}

/// `Kind namespace/name`, for messages.
pub(crate) fn label(object: &Value) -> String {
    let name = format!("{}/{}", object.meta("namespace"), object.meta("name"));
    format!("{} {}", text(&object["kind"]), name.trim_start_matches('/'))
}
