use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use smallvec::SmallVec;

use crate::protobuf::text;

/// The metadata that caches, selectors and predicates work on. An absent string is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    /// `metadata.name`. A bookmark has none.
    pub name: Cow<'a, str>,
    /// `metadata.namespace`.
    pub namespace: Cow<'a, str>,
    /// `metadata.uid`.
    pub uid: Cow<'a, str>,
    /// `metadata.resourceVersion`.
    pub resource_version: Cow<'a, str>,
    /// `metadata.generateName`.
    pub generate_name: Cow<'a, str>,
    /// `metadata.generation`, or 0 for a kind that has none.
    pub generation: i64,
    /// Whether `metadata.deletionTimestamp` is set.
    pub deleting: bool,
    /// Whether there is at least one finalizer.
    pub has_finalizers: bool,
    /// A hash of the annotations that is the same in both encodings and for any order of keys, and
    /// 0 if there are none. It may differ between builds, so it is not for storing.
    pub annotations_hash: u64,
    /// Whether this is the bookmark that ends the initial events of a streaming list.
    pub initial_events_end: bool,
    /// The labels, sorted by key.
    pub labels: SmallVec<[(Cow<'a, str>, Cow<'a, str>); 12]>,
    /// `metadata.ownerReferences`, in their order.
    pub owners: SmallVec<[Owner<'a>; 1]>,
}

/// An owner reference.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner<'a> {
    /// The owner's `apiVersion`.
    pub api_version: Cow<'a, str>,
    /// The owner's kind.
    pub kind: Cow<'a, str>,
    /// The owner's name.
    pub name: Cow<'a, str>,
    /// The owner's uid.
    pub uid: Cow<'a, str>,
    /// Whether the owner is the object's controller.
    pub controller: bool,
}

impl Header<'_> {
    pub(super) fn add_annotation(&mut self, key: &[u8], value: &[u8]) {
        // A sum does not depend on the order. Hashing the text, not the bytes, makes bytes that
        // are not UTF-8 count as what JSON has in their place.
        let hash = FixedState::default().hash_one((text(key), text(value)));
        self.annotations_hash = self.annotations_hash.wrapping_add(hash);
        self.initial_events_end |= key == b"k8s.io/initial-events-end" && value == b"true";
    }
}
