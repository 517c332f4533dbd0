//! Rights that an operator needs, declared beside the code that uses them.

use std::collections::BTreeSet;

use crate::object::Endpoint;
use crate::{Kind, Object};

/// A right for the operator's role, beyond those that follow from its watches and owned kinds.
///
/// Give it to [`ControllerBuilder::needs`](crate::ControllerBuilder::needs) or
/// [`Manager::add`](crate::Manager::add). Only `OPERATOR manifests` reads it: it caches nothing and
/// checks nothing at run time.
///
/// Its methods are named after those of the [`Client`](crate::Client), and grant what those send.
/// It holds wherever the cache would watch the kind, which by default is in every namespace.
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
/// use windlass::Permission;
///
/// let credentials = Permission::on::<Secret>().get().named("registry").in_own_namespace();
/// let reports = Permission::on::<ConfigMap>().apply().delete();
/// let evictions = Permission::on::<Pod>().subresource("eviction", ["create"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Permission {
    pub(crate) kind: Kind,
    /// `None` for a dynamic kind, whose plural another declaration must supply.
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) grants: Vec<Grant>,
    pub(crate) names: BTreeSet<String>,
    pub(crate) places: BTreeSet<Place>,
}

#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub(crate) subresource: Option<String>,
    pub(crate) verb: String,
    /// The request's URL holds no name, so RBAC cannot limit it to one.
    pub(crate) nameless: bool,
}

/// Where a right holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Cluster,
    OwnNamespace,
    Namespace(String),
}

/// What it is about.
impl Permission {
    /// No right yet, on the objects of `K`.
    pub fn on<K: Object<DynamicType = ()>>() -> Self {
        Self::new(Kind::of::<K>(), Endpoint::of::<K>())
    }

    /// No right yet, on a namespaced kind that has no Rust type. This also tells the plural of a
    /// [dynamic](crate::Watch::dynamic) watch, which only a cluster would know otherwise.
    pub fn on_dynamic(kind: Kind, plural: &str) -> Self {
        Self::new(kind.clone(), Some(Endpoint { kind, plural: plural.into(), namespaced: true }))
    }

    /// Like [`on_dynamic`](Self::on_dynamic), for a kind that has no namespaces.
    pub fn on_dynamic_cluster_scoped(kind: Kind, plural: &str) -> Self {
        Self::new(kind.clone(), Some(Endpoint { kind, plural: plural.into(), namespaced: false }))
    }

    pub(crate) fn new(kind: Kind, endpoint: Option<Endpoint>) -> Self {
        Self { kind, endpoint, grants: Vec::new(), names: BTreeSet::new(), places: BTreeSet::new() }
    }

    /// Only on the objects of this name, and of any other that is named. RBAC cannot limit
    /// [`create`](Self::create) so, and lets a list through only if it selects `metadata.name`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.names.insert(name.into());
        self
    }

    /// In this namespace, and in any other that is named.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        self.at(Place::Namespace(namespace.into()))
    }

    /// In the namespace that the operator runs in.
    pub fn in_own_namespace(self) -> Self {
        self.at(Place::OwnNamespace)
    }

    /// In every namespace, even if the operator watches only some.
    pub fn in_all_namespaces(self) -> Self {
        self.at(Place::Cluster)
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        self.places.insert(place);
        self
    }
}

/// What it allows.
impl Permission {
    /// For `get`.
    pub fn get(self) -> Self {
        self.verbs(["get"])
    }

    /// For `list` and `list_keys`.
    pub fn list(self) -> Self {
        self.verbs(["list"])
    }

    /// For every read, `wait_for` and watches that start at run time included.
    pub fn read(self) -> Self {
        self.verbs(["get", "list", "watch"])
    }

    /// For `create`.
    pub fn create(mut self) -> Self {
        self.grants.push(Grant { subresource: None, verb: "create".to_owned(), nameless: true });
        self
    }

    /// For `edit`, `update`, `patch` and finalizers. All send a patch, and may read first.
    pub fn edit(self) -> Self {
        self.verbs(["get", "patch"])
    }

    /// For `edit_status`, `update_status`, `patch_status` and `apply_status`.
    pub fn edit_status(self) -> Self {
        self.get().subresource("status", ["patch"])
    }

    /// For `apply`, which is a patch that may create.
    pub fn apply(self) -> Self {
        self.verbs(["create", "patch"])
    }

    /// For `replace`, which RBAC calls `update`.
    pub fn replace(self) -> Self {
        self.verbs(["update"])
    }

    /// For `delete`.
    pub fn delete(self) -> Self {
        self.verbs(["delete"])
    }

    /// For `delete_all`.
    pub fn delete_all(self) -> Self {
        self.verbs(["list", "delete", "deletecollection"])
    }

    /// For making these objects the controller of others, with `set_controller`. Some clusters
    /// demand it, since such a reference can hold up its owner's deletion.
    pub fn set_as_controller(self) -> Self {
        self.subresource("finalizers", ["update"])
    }

    /// RBAC's own verbs, such as `bind`.
    pub fn verbs(self, verbs: impl IntoIterator<Item: Into<String>>) -> Self {
        self.grant(None, verbs)
    }

    /// RBAC's own verbs on a subresource, such as `scale`, `log` or `eviction`.
    pub fn subresource(self, name: &str, verbs: impl IntoIterator<Item: Into<String>>) -> Self {
        self.grant(Some(name), verbs)
    }

    fn grant(mut self, part: Option<&str>, verbs: impl IntoIterator<Item: Into<String>>) -> Self {
        self.grants.extend(verbs.into_iter().map(|verb| Grant {
            subresource: part.map(str::to_owned),
            verb: verb.into(),
            nameless: false,
        }));
        self
    }
}
