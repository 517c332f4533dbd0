//! Chooses requests.

use std::fmt;
use std::sync::Arc;

use kube::Resource;

use super::{LoggedRequest, Verb};

/// A choice of requests, for a rule to act on or a log to count.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// # use windlass_test::Requests;
/// let pod_creates = Requests::create::<Pod>().in_namespace("shop");
/// let conflicts = Requests::all().answered(409);
/// let status_writes = Requests::writes().subresource("status");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Requests(Arc<dyn Fn(&LoggedRequest) -> bool + Send + Sync>);

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests").finish_non_exhaustive()
    }
}

impl Requests {
    /// Every request.
    pub fn all() -> Self {
        Self(Arc::new(|_| true))
    }

    /// Every create, update, patch and delete.
    pub fn writes() -> Self {
        Self::all().matching(|request| request.verb().is_write())
    }

    /// Every watch, streaming lists included.
    pub fn watches() -> Self {
        Self::all().verb(Verb::Watch)
    }

    /// Gets of `K`.
    pub fn get<K: Resource<DynamicType = ()>>() -> Self {
        Self::all().of::<K>().verb(Verb::Get)
    }

    /// Lists of `K`. A streaming list counts as a watch.
    pub fn list<K: Resource<DynamicType = ()>>() -> Self {
        Self::all().of::<K>().verb(Verb::List)
    }

    /// Watches of `K`.
    pub fn watch<K: Resource<DynamicType = ()>>() -> Self {
        Self::watches().of::<K>()
    }

    /// Creates of `K`.
    pub fn create<K: Resource<DynamicType = ()>>() -> Self {
        Self::all().of::<K>().verb(Verb::Create)
    }

    /// PUTs of `K`. Windlass's `update` and `edit` send patches.
    pub fn update<K: Resource<DynamicType = ()>>() -> Self {
        Self::all().of::<K>().verb(Verb::Update)
    }

    /// Patches and applies of `K` and of its subresources.
    pub fn patch<K: Resource<DynamicType = ()>>() -> Self {
        Self::all().of::<K>().verb(Verb::Patch)
    }

    /// Deletes of one `K`.
    pub fn delete<K: Resource<DynamicType = ()>>() -> Self {
        Self::all().of::<K>().verb(Verb::Delete)
    }

    /// Only those about `K`, in any version.
    pub fn of<K: Resource<DynamicType = ()>>(self) -> Self {
        let (group, plural) = (K::group(&()).into_owned(), K::plural(&()).into_owned());
        self.matching(move |request| {
            request.target().group == group && request.target().resource == plural
        })
    }

    /// Only those with this verb.
    pub fn verb(self, verb: Verb) -> Self {
        self.matching(move |request| request.verb() == verb)
    }

    /// Only those whose URL names this namespace.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        let namespace = namespace.into();
        self.matching(move |request| request.target().namespace == namespace)
    }

    /// Only those about the object of this name.
    pub fn named(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.matching(move |request| match request.target().name.as_str() {
            "" => request.json()["metadata"]["name"] == *name,
            in_url => in_url == name,
        })
    }

    /// Only those for this subresource, or with `""` for the object itself.
    pub fn subresource(self, subresource: impl Into<String>) -> Self {
        let subresource = subresource.into();
        self.matching(move |request| request.target().subresource == subresource)
    }

    /// Only those that were answered with this status. For logs: a rule acts before the answer.
    pub fn answered(self, status: u16) -> Self {
        self.matching(move |request| request.status() == Some(status))
    }

    /// Only those that `condition` accepts.
    pub fn matching(
        self,
        condition: impl Fn(&LoggedRequest) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |request| self.matches(request) && condition(request)))
    }

    pub(crate) fn matches(&self, request: &LoggedRequest) -> bool {
        (self.0)(request)
    }
}
