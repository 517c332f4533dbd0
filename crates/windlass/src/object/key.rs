//! The namespace and name that identify an object within its kind.

use std::fmt;

use smol_str::SmolStr;

/// The namespace and name of an object. It is cheap to clone, and sorts by namespace first.
///
/// ```
/// use windlass::Key;
///
/// assert_eq!(Key::new("default", "web").to_string(), "default/web");
/// assert_eq!(Key::cluster_scoped("node-1").to_string(), "node-1");
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    namespace: SmolStr,
    name: SmolStr,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(namespace: impl AsRef<str>, name: impl AsRef<str>) -> Self {
        Self { namespace: SmolStr::new(namespace), name: SmolStr::new(name) }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster_scoped(name: impl AsRef<str>) -> Self {
        Self::new("", name)
    }

    /// The namespace, which is `""` for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key of the object called `name` in the same namespace.
    pub fn sibling(&self, name: impl AsRef<str>) -> Self {
        Self { namespace: self.namespace.clone(), name: SmolStr::new(name) }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Names an object: a [`Key`], a pair `(namespace, name)`, or a bare name.
///
/// A bare name serves for a cluster-scoped kind, or with a
/// [namespaced client](crate::Client::namespaced).
pub trait AsKey: Send + Sync {
    /// The namespace, or `""`, and the name.
    fn as_key(&self) -> (&str, &str);
}

impl AsKey for Key {
    fn as_key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }
}

impl AsKey for str {
    fn as_key(&self) -> (&str, &str) {
        ("", self)
    }
}

impl AsKey for String {
    fn as_key(&self) -> (&str, &str) {
        ("", self)
    }
}

impl<A: AsRef<str> + Send + Sync, B: AsRef<str> + Send + Sync> AsKey for (A, B) {
    fn as_key(&self) -> (&str, &str) {
        (self.0.as_ref(), self.1.as_ref())
    }
}

impl<T: AsKey + ?Sized> AsKey for &T {
    fn as_key(&self) -> (&str, &str) {
        T::as_key(self)
    }
}
