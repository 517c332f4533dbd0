//! The view of an object that holds only its metadata.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use kube::Resource;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

/// The metadata of a `K`, without the rest.
///
/// A kind that is watched through this view alone is fetched and cached as metadata alone. The view
/// also reads an object whose spec does not decode.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Metadata<K> {
    /// The object's name, labels, owners and so on.
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(skip)]
    kind: PhantomData<fn() -> K>,
}

impl<K> From<ObjectMeta> for Metadata<K> {
    fn from(metadata: ObjectMeta) -> Self {
        Self { metadata, kind: PhantomData }
    }
}

impl<K> Clone for Metadata<K> {
    fn clone(&self) -> Self {
        self.metadata.clone().into()
    }
}

impl<K> PartialEq for Metadata<K> {
    fn eq(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }
}

impl<K> fmt::Debug for Metadata<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.fmt(f)
    }
}

impl<K: Resource> Resource for Metadata<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn metadata_api() -> bool {
        true
    }

    fn kind(description: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(description)
    }

    fn group(description: &Self::DynamicType) -> Cow<'_, str> {
        K::group(description)
    }

    fn version(description: &Self::DynamicType) -> Cow<'_, str> {
        K::version(description)
    }

    fn plural(description: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(description)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
