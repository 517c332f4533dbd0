//! Reading and writing objects.
//!
//! Each public method is a thin generic layer over functions that work on records and bytes.

mod body;
mod delete;
mod edit;
mod finalizer;
mod futile;
mod ignore;
mod journal;
mod patch;
mod read;
mod send;
mod subresource;
mod upsert;
mod wait;
mod write;

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

pub(crate) use body::apply_body;
pub use delete::{DeleteOptions, Propagation};
pub use ignore::Ignore;
pub(crate) use journal::{Journal, OwnWrite};
pub use patch::Patch;
pub use subresource::Subresource;
pub use upsert::Upserted;

use self::futile::FutilePatches;
use crate::cache::Route;
use crate::error::invalid;
use crate::{Cache, Error, ErrorKind, Key, Kind, Object, Query, Result};

/// Reads and writes objects.
///
/// A read of a cached kind is served from memory, and sees every earlier write of the same manager
/// at once. Any other read goes to the server. Clones share the connections and the cache.
///
/// Options give a new client, so they serve for one call or for many:
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// # async fn example(client: windlass::Client, settings: ConfigMap) -> windlass::Result<()> {
/// client.dry_run().create(&settings).await?;
///
/// let shop = client.namespaced("shop").field_manager("installer");
/// let settings = shop.get::<ConfigMap>("settings").await?;
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// A write whose future is dropped, or whose reply is lost, may still take effect. It is never sent
/// again, and the reads that it could affect ask the server until its outcome is certain.
#[derive(Clone)]
pub struct Client {
    settings: Arc<Settings>,
    /// Where a reconcile's writes are noted, so that the events they cause can be told apart.
    journal: Option<Arc<Journal>>,
}

#[derive(Clone)]
struct Settings {
    cache: Cache,
    futile_patches: Arc<FutilePatches>,
    fence: Option<Fence>,
    field_manager: SmolStr,
    field_validation: Option<FieldValidation>,
    namespace: Option<SmolStr>,
    dynamic: Option<Kind>,
    write_timeout: Duration,
    force: bool,
    dry_run: bool,
    live: bool,
}

type Fence = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// What the server does about unknown or repeated fields in a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FieldValidation {
    /// It drops them.
    Ignore,
    /// It drops them and sends a warning, which is logged. This is the server's default.
    Warn,
    /// It refuses the write.
    Strict,
}

impl Client {
    pub(crate) fn over(cache: Cache, field_manager: &str) -> Self {
        let settings = Settings {
            cache,
            futile_patches: Arc::default(),
            fence: None,
            field_manager: field_manager.into(),
            field_validation: None,
            namespace: None,
            dynamic: None,
            write_timeout: Duration::from_secs(30),
            force: false,
            dry_run: false,
            live: false,
        };
        Self { settings: Arc::new(settings), journal: None }
    }

    /// Reads from the server rather than the cache. Writes still show in the cache at once.
    #[must_use]
    pub fn live(&self) -> Self {
        self.with(|settings| settings.live = true)
    }

    /// Works in one namespace: it is filled in where none is given, and any other is refused.
    /// Cluster-scoped kinds are not affected.
    #[must_use]
    pub fn namespaced(&self, namespace: &str) -> Self {
        self.with(|settings| settings.namespace = Some(namespace.into()))
    }

    /// Takes `DynamicObject` and `Metadata<DynamicObject>` to mean `kind`. An object that names its
    /// own kind is written as that.
    ///
    /// ```
    /// # use kube::core::DynamicObject;
    /// # use windlass::{Kind, Query};
    /// # async fn example(client: windlass::Client) -> windlass::Result<()> {
    /// let issuers = client.dynamic(Kind::new("cert-manager.io/v1", "Issuer"));
    /// let all = issuers.list::<DynamicObject>(Query::all()).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn dynamic(&self, kind: Kind) -> Self {
        self.with(|settings| settings.dynamic = Some(kind))
    }

    /// Writes under this name in `managedFields`. The default is the operator's name.
    #[must_use]
    pub fn field_manager(&self, name: &str) -> Self {
        self.with(|settings| settings.field_manager = name.into())
    }

    /// Lets an apply take over fields that another manager owns.
    #[must_use]
    pub fn force(&self) -> Self {
        self.with(|settings| settings.force = true)
    }

    /// Has the server check each write and store nothing. No other option undoes this.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        self.with(|settings| settings.dry_run = true)
    }

    /// Sets what the server does about unknown fields in a write.
    #[must_use]
    pub fn field_validation(&self, validation: FieldValidation) -> Self {
        self.with(|settings| settings.field_validation = Some(validation))
    }

    /// How long the server may work on a write, from 1 s to an hour; the default is 30 s. It is also
    /// how long a write whose reply was lost stays in doubt.
    #[must_use]
    pub fn write_timeout(&self, timeout: Duration) -> Self {
        let timeout = timeout.clamp(Duration::from_secs(1), Duration::from_secs(3600));
        self.with(|settings| settings.write_timeout = timeout)
    }

    /// A `kube::Client` with the same credentials, for exec, logs and existing code. Its writes
    /// reach the cache only through the watch, and ignore this client's options, except that those
    /// of a dry run are refused.
    pub async fn kube_client(&self) -> Result<kube::Client> {
        let fence: Option<Fence> = match self.settings.dry_run {
            true => Some(Arc::new(|| Err(invalid("a dry run cannot write through kube_client")))),
            false => self.settings.fence.clone(),
        };
        self.cache().services().transport.kube_client(fence).await
    }

    /// Whether the objects of `K` live in namespaces. For a [dynamic](Self::dynamic) kind this asks
    /// the server, and fails with [`ErrorKind::UnknownKind`] if it serves no such kind.
    pub async fn is_namespaced<K: Object>(&self) -> Result<bool> {
        Ok(self.route::<K>().await?.endpoint.namespaced)
    }

    /// Refuses writes whenever `fence` does.
    pub(crate) fn fenced(&self, fence: Fence) -> Self {
        self.with(|settings| {
            settings.fence = Some(match settings.fence.take() {
                Some(outer) => Arc::new(move || outer().and_then(|()| fence())),
                None => fence,
            });
        })
    }

    /// Refuses writes whenever `other` does, and only then.
    pub(crate) fn fenced_like(&self, other: &Self) -> Self {
        self.with(|settings| settings.fence.clone_from(&other.settings.fence))
    }

    pub(crate) fn fence(&self) -> Fence {
        self.settings.fence.clone().unwrap_or_else(|| Arc::new(|| Ok(())))
    }

    pub(crate) fn journaled(&self, journal: Arc<Journal>) -> Self {
        Self { settings: self.settings.clone(), journal: Some(journal) }
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.settings.cache
    }

    fn with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut client = self.clone();
        change(Arc::make_mut(&mut client.settings));
        client
    }

    pub(crate) async fn route<K: Object>(&self) -> Result<Arc<Route>> {
        self.cache().route::<K>(self.settings.dynamic.as_ref()).await
    }

    /// The route of the view `V` of `object`, which may name its own kind.
    pub(crate) async fn route_of<V: Object, K: Object>(&self, object: &K) -> Result<Arc<Route>> {
        let typed = TypeId::of::<K::DynamicType>() == TypeId::of::<()>();
        let own = if typed { None } else { Kind::of_object(object) };
        self.cache().route::<V>(own.as_ref().or(self.settings.dynamic.as_ref())).await
    }

    /// The namespace to use for `given`, which is empty if the kind has none or none is given.
    fn namespace<'a>(&'a self, route: &Route, given: &'a str) -> Result<&'a str> {
        match self.settings.namespace.as_deref() {
            _ if !route.endpoint.namespaced => Ok(""),
            None => Ok(given),
            Some("") => Err(invalid("this client's namespace is empty")),
            Some(own) if given.is_empty() || given == own => Ok(own),
            Some(own) => Err(invalid(format!("this client works in namespace {own}, not {given}"))),
        }
    }

    fn locate<'a>(&'a self, route: &Route, key: (&'a str, &'a str)) -> Result<(&'a str, &'a str)> {
        match self.namespace(route, key.0)? {
            "" if route.endpoint.namespaced => {
                Err(invalid(format!("{} {:?} needs a namespace", route.endpoint.kind, key.1)))
            }
            namespace => Ok((namespace, key.1)),
        }
    }

    pub(crate) fn key(&self, route: &Route, key: (&str, &str)) -> Result<Key> {
        self.locate(route, key).map(|(namespace, name)| Key::new(namespace, name))
    }

    pub(crate) fn key_of<K: Object>(&self, route: &Route, object: &K) -> Result<Key> {
        self.key(route, (object.meta().namespace.as_deref().unwrap_or_default(), object.name()))
    }

    fn scope(&self, route: &Route, mut query: Query) -> Result<Query> {
        query.check()?;
        query.namespace = self.namespace(route, &query.namespace)?.into();
        Ok(query)
    }

    /// Notes what a failed request says about the kind itself.
    fn failed(&self, route: &Route, error: Error) -> Error {
        if error.kind() == ErrorKind::UnknownKind {
            self.cache().forget(&route.endpoint.kind);
        }
        error
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { field_manager, namespace, dry_run, live, .. } = &*self.settings;
        let mut client = f.debug_struct("Client");
        client.field("field_manager", field_manager).field("namespace", namespace);
        client.field("dry_run", dry_run).field("live", live).finish_non_exhaustive()
    }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(1000);
    serde_json::to_writer(&mut json, value).map(|()| json).map_err(unserializable)
}

fn unserializable(cause: serde_json::Error) -> Error {
    invalid("the object cannot be written as JSON").with_source(cause)
}
