use super::last_bytes;
use crate::error::{Error, Result};

/// What every protobuf body starts with.
pub(crate) const MAGIC: &[u8] = b"k8s\0";

/// A protobuf response that holds one object. Only the envelope says what kind of object that is.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    /// Such as `apps/v1`.
    pub api_version: &'a str,
    /// Such as `Deployment`. It is `Status` for a failure, and for some deletes.
    pub kind: &'a str,
    /// The bare message, for [`Schema::decode`](crate::Schema::decode).
    pub object: &'a [u8],
}

impl Envelope<'_> {
    /// Opens a whole response body.
    pub fn open(body: &[u8]) -> Result<Envelope<'_>> {
        let envelope = body.strip_prefix(MAGIC).ok_or_else(missing_magic)?;
        let [type_meta, object, content_encoding] = last_bytes(envelope)?;
        // A body that is cut between two records is still well formed, so look for both.
        if type_meta.is_empty() || object.is_empty() {
            return Err(Error::new("the protobuf envelope lacks its type or its object"));
        }
        if !content_encoding.is_empty() {
            return Err(Error::new("the protobuf envelope names a content encoding"));
        }
        match last_bytes(type_meta)?.map(str::from_utf8) {
            [Ok(api_version), Ok(kind)] => Ok(Envelope { api_version, kind, object }),
            _ => Err(Error::new("the type in the protobuf envelope is not UTF-8")),
        }
    }
}

pub(crate) fn missing_magic() -> Error {
    Error::new("the body is not Kubernetes protobuf: it does not start with \"k8s\\0\"")
}
