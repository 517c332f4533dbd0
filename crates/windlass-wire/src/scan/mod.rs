//! Reads the header of an object and trims its body, in one pass and without decoding the rest.

mod header;
mod json;
mod protobuf;

pub use header::{Header, Owner};

use crate::error::{Error, Result};
use crate::framing::KEPT_CAPACITY;
use crate::{Encoding, Schema};

/// Prepares the objects of one kind for a cache.
///
/// It reuses its buffers. It allocates only for a header with a JSON escape, more than twelve
/// labels or more than one owner, and for a body above 64 KiB.
pub struct Scanner {
    keep_managed_fields: bool,
    /// `{"apiVersion":"..","kind":".."`, with which every JSON body starts.
    json_start: String,
    body: Vec<u8>,
    scratch: [Vec<u8>; 2],
}

/// What [`Scanner::scan`] makes of an object.
pub struct Scanned<'a> {
    /// What a cache needs to know about the object.
    pub header: Header<'a>,
    /// The object in its encoding, without `managedFields` unless they are to be kept.
    ///
    /// As JSON it has the schema's `apiVersion` and `kind`, even if the server left them out, as it
    /// does in lists, or said `PartialObjectMetadata`.
    pub body: &'a [u8],
}

impl Scanner {
    /// A scanner for objects of the schema's kind.
    pub fn new(schema: Schema, keep_managed_fields: bool) -> Self {
        let [api_version, kind] =
            [schema.api_version(), schema.kind()].map(serde_json::Value::from);
        let json_start = format!(r#"{{"apiVersion":{api_version},"kind":{kind}"#);
        Self { keep_managed_fields, json_start, body: Vec::new(), scratch: Default::default() }
    }

    /// Scans JSON text or a bare protobuf message.
    ///
    /// It fails only if the object's key cannot be read. Other metadata of the wrong type counts as
    /// absent, and a fault outside the metadata shows only when the body is decoded.
    pub fn scan<'a>(&'a mut self, encoding: Encoding, object: &'a [u8]) -> Result<Scanned<'a>> {
        for buffer in self.scratch.iter_mut().chain([&mut self.body]) {
            buffer.clear();
            buffer.shrink_to(KEPT_CAPACITY);
        }
        let mut header = Header::default();
        let body = match encoding {
            Encoding::Json => json::scan(self, object, &mut header)?,
            Encoding::Protobuf => protobuf::scan(self, object, &mut header)?,
        };
        header.labels.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Scanned { header, body })
    }
}

fn no_metadata() -> Error {
    Error::new("the object has no metadata")
}

fn unreadable_key(field: &str) -> Error {
    Error::new(format!("metadata.{field}: expected a string"))
}
