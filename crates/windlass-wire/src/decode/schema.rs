use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::node::Root;
use super::{coverage, probe};
use crate::error::{Cause, Error, Result};
use crate::protobuf::table::{self, Message};
use crate::{Encoding, json};

/// One kind of object, and how to decode it. Cheap to clone.
#[derive(Clone)]
pub struct Schema(Arc<Kind>);

struct Kind {
    api_version: String,
    kind: String,
    message: Option<&'static Message>,
}

impl Schema {
    /// The schema of whole objects of a kind, built-in or custom.
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self::with_message(api_version, kind, table::kind(api_version, kind))
    }

    /// The schema of a kind's `PartialObjectMetadata`, which a server sends as protobuf for custom
    /// kinds too. Objects get their real `apiVersion` and `kind` back.
    pub fn metadata_only(api_version: &str, kind: &str) -> Self {
        Self::with_message(api_version, kind, table::metadata_only())
    }

    fn with_message(api_version: &str, kind: &str, message: Option<&'static Message>) -> Self {
        Self(Arc::new(Kind { api_version: api_version.into(), kind: kind.into(), message }))
    }

    /// Such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.0.api_version
    }

    /// Such as `Deployment`.
    pub fn kind(&self) -> &str {
        &self.0.kind
    }

    /// Whether this kind can be decoded from protobuf at all.
    pub fn has_protobuf(&self) -> bool {
        self.0.message.is_some()
    }

    /// Whether protobuf gives `T` everything that JSON would, whatever the server's version.
    ///
    /// True for the types of k8s-openapi, for kube's `PartialObjectMeta`, and for a struct that
    /// names only known fields, at every depth. False for a type that takes any field of some
    /// object (`Value`, `#[serde(flatten)]`, an untagged enum), as a newer server may send more.
    ///
    /// This walks the whole of `T`, so ask once and keep the answer.
    pub fn covers<T: DeserializeOwned>(&self) -> bool {
        let covers = |root| coverage::covers(root, probe::ask::<T>, is_partial_object_meta::<T>());
        self.0.message.is_some_and(covers)
    }

    /// Decodes JSON text or a bare protobuf message.
    ///
    /// From protobuf, `T` sees the JSON that the server would have sent, with `apiVersion` and
    /// `kind`, but without fields that are newer than this library: see [`covers`](Self::covers).
    pub fn decode<T: DeserializeOwned>(&self, encoding: Encoding, object: &[u8]) -> Result<T> {
        let only_metadata = is_partial_object_meta::<T>();
        match encoding {
            Encoding::Json if only_metadata => json::decode(&json::only_metadata(object)?),
            Encoding::Json => json::decode(object),
            Encoding::Protobuf => self.root(object, only_metadata)?.decode(false),
        }
        .map_err(|error| probe::explain(error.distrusting(object), probe::ask::<T>))
    }

    /// The JSON that the server would have sent, or `None` if the protobuf message holds a field
    /// that is newer than this library, so that the result would lack it.
    ///
    /// It differs in two ways, neither of which means anything to the server. Where releases differ
    /// on whether an unset field is `null` or absent, it may be either. And a StatefulSet's
    /// `volumeClaimTemplates` lack the `apiVersion` and `kind` that the server adds to their JSON.
    pub fn to_json_exact(&self, encoding: Encoding, object: &[u8]) -> Result<Option<Value>> {
        if encoding == Encoding::Json {
            return json::decode(object).map(Some);
        }
        match self.root(object, false)?.decode(true) {
            Ok(value) => Ok(Some(value)),
            Err(error) if matches!(error.cause(), Cause::UnknownField) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn root<'a>(&'a self, object: &'a [u8], metadata_only: bool) -> Result<Root<'a>> {
        let Kind { api_version, kind, message } = &*self.0;
        let message = if metadata_only { table::metadata_only() } else { *message };
        let unknown = || Error::new(format!("{api_version} {kind} cannot be read from protobuf"));
        Ok(Root { api_version, kind, message: message.ok_or_else(unknown)?, object })
    }
}

/// kube's `PartialObjectMeta` flattens its `TypeMeta`. To serde it therefore looks just like
/// `DynamicObject`, and it would buffer the whole object only to drop it. Its name is the one
/// thing that sets it apart. Should the name change, it falls back to JSON, and a test fails.
fn is_partial_object_meta<T>() -> bool {
    type_name::<T>().starts_with("kube_core::metadata::PartialObjectMeta")
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({} {})", self.api_version(), self.kind())
    }
}
