//! A kind's identity, and where the API server serves it.

use std::any::{Any, TypeId};
use std::fmt;

use kube::Resource;
use kube::core::{ClusterResourceScope, DynamicObject};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smol_str::SmolStr;

use super::{Key, Object};
use crate::Result;
use crate::discovery::Mapper;
use crate::error::invalid;

/// A group, version and kind, for working with objects that have no Rust type.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use windlass::Kind;
///
/// assert_eq!(Kind::new("apps/v1", "Deployment"), Kind::of::<Deployment>());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    group: SmolStr,
    name: SmolStr,
    version: SmolStr,
}

impl Kind {
    /// The kind with this `apiVersion` and `kind`, as a manifest spells them.
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.into(), version: version.into(), name: kind.into() }
    }

    /// The kind that `K` stands for.
    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self::described::<K>(&())
    }

    fn described<K: Resource>(description: &K::DynamicType) -> Self {
        Self {
            group: K::group(description).into(),
            version: K::version(description).into(),
            name: K::kind(description).into(),
        }
    }

    /// The kind of `object`, from its type or else from its own `apiVersion` and `kind`.
    pub(crate) fn of_object<K: Object>(object: &K) -> Option<Self> {
        if let Some(description) = fixed_description::<K>() {
            return Some(Self::described::<K>(description));
        }
        let types = (object as &dyn Any).downcast_ref::<DynamicObject>()?.types.as_ref()?;
        Some(Self::new(&types.api_version, &types.kind))
    }

    /// The API group, which is `""` for the core group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The version, such as `v1`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The name, such as `Deployment`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The `apiVersion`, such as `apps/v1`.
    pub fn api_version(&self) -> String {
        match self.group() {
            "" => self.version.to_string(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Names one version, as kubectl takes it: `Pod.v1`, `Deployment.v1.apps`.
    pub(crate) fn qualified(&self) -> String {
        let separator = if self.group.is_empty() { "" } else { "." };
        format!("{}.{}{separator}{}", self.name, self.version, self.group)
    }

    /// Sorts ahead of every version of this kind, and after every kind before it.
    pub(crate) fn before_any_version(&self) -> Self {
        Self { version: SmolStr::default(), ..self.clone() }
    }

    /// Whether both name the same objects, perhaps in different versions.
    pub(crate) fn same_objects(&self, other: &Self) -> bool {
        self.name == other.name && self.group == other.group
    }
}

/// Prints as kubectl's users write it: `Pod`, `Deployment.apps`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(&self.name),
            group => write!(f, "{}.{group}", self.name),
        }
    }
}

/// `None` for a type whose kind is known only at run time.
fn fixed_description<K: Resource>() -> Option<&'static K::DynamicType> {
    (&() as &dyn Any).downcast_ref()
}

/// A kind together with its place in the REST API.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) kind: Kind,
    pub(crate) plural: SmolStr,
    pub(crate) namespaced: bool,
}

const ESCAPED_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl Endpoint {
    /// What the type `K` says of itself; `None` for a dynamic type.
    pub(crate) fn of<K: Object>() -> Option<Self> {
        let description = fixed_description::<K>()?;
        Some(Self {
            kind: Kind::described::<K>(description),
            plural: K::plural(description).into(),
            namespaced: TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>(),
        })
    }

    /// Asks the server, through the mapper's memory of its discovery documents.
    pub(crate) async fn discover(kind: &Kind, mapper: &Mapper) -> Result<Self> {
        let mapping = mapper.resolve(kind.group(), Some(kind.version()), kind.name()).await?;
        Ok(Self {
            kind: kind.clone(),
            plural: mapping.plural.into(),
            namespaced: mapping.namespaced,
        })
    }

    /// The path of the objects in `namespace`, or in all namespaces if that is `""`.
    pub(crate) fn collection_path(&self, namespace: &str) -> Result<String> {
        let mut path = String::with_capacity(160);
        if self.kind.group.is_empty() {
            path.push_str("/api");
        } else {
            path.push_str("/apis");
            push_segment(&mut path, "group", &self.kind.group)?;
        }
        push_segment(&mut path, "version", &self.kind.version)?;
        if self.namespaced && !namespace.is_empty() {
            path.push_str("/namespaces");
            push_segment(&mut path, "namespace", namespace)?;
        }
        push_segment(&mut path, "resource", &self.plural)?;
        Ok(path)
    }

    /// The path of one object, or of its `subresource`.
    pub(crate) fn object_path(&self, key: &Key, subresource: Option<&str>) -> Result<String> {
        let mut path = self.collection_path(key.namespace())?;
        push_segment(&mut path, "name", key.name())?;
        if let Some(subresource) = subresource {
            push_segment(&mut path, "subresource", subresource)?;
        }
        Ok(path)
    }
}

/// The server unescapes a path before it splits it, so escaping cannot make these safe.
fn push_segment(path: &mut String, what: &str, segment: &str) -> Result<()> {
    if segment.is_empty() {
        return Err(invalid(format!("the {what} is empty")));
    }
    if matches!(segment, "." | "..") || segment.contains(['/', '%']) {
        let message = format!("the {what} {segment:?} may not be . or .. or contain / or %");
        return Err(invalid(message));
    }
    path.push('/');
    path.extend(utf8_percent_encode(segment, ESCAPED_IN_SEGMENT));
    Ok(())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use k8s_openapi::api::rbac::v1::ClusterRole;

    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let pods = Endpoint::of::<Pod>().unwrap();
        let path = |name| pods.object_path(&Key::new("team", name), None);

        assert_eq!(path("a?b#c").unwrap(), "/api/v1/namespaces/team/pods/a%3Fb%23c");
        for name in ["", "..", "../secrets/x", "a%2Fb"] {
            assert_eq!(path(name).unwrap_err().kind(), crate::ErrorKind::InvalidInput, "{name}");
        }
    }

    #[test]
    fn a_cluster_scoped_kind_ignores_the_namespace() {
        let roles = Endpoint::of::<ClusterRole>().unwrap();
        let path = roles.collection_path("team").unwrap();
        assert_eq!(path, "/apis/rbac.authorization.k8s.io/v1/clusterroles");
    }
}
