//! Kubernetes objects from the bytes that an API server sends, as JSON or protobuf. No I/O.
//!
//! This is an inner part of Windlass, and may change in any release. Operators do not use it.
//!
//! 1. [`WatchDecoder`] and [`ListDecoder`] cut a response into objects as its chunks arrive.
//!    [`Envelope`] opens a protobuf response that holds one object.
//! 2. [`Scanner`] reads the [`Header`] of an object, which is all that a cache needs to file it,
//!    and cuts out `managedFields`.
//! 3. [`Schema`] decodes an object into any serde type, with the same result from either encoding.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use windlass_wire::{Encoding, Scanner, Schema, WatchDecoder};
//!
//! let schema = Schema::new("v1", "ConfigMap");
//! let mut scanner = Scanner::new(schema.clone(), false);
//! let mut watch = WatchDecoder::new(Encoding::Json);
//!
//! watch.push(r#"{"type":"ADDED","object":{"metadata":{"name":"gree"#.into());
//! assert!(watch.next_event()?.is_none());
//! watch.push(concat!(r#"ting"},"data":{"text":"hello"}}}"#, "\n").into());
//! let event = watch.next_event()?.expect("the frame is complete");
//!
//! let scanned = scanner.scan(Encoding::Json, event.object)?;
//! assert_eq!(scanned.header.name, "greeting");
//! let map: ConfigMap = schema.decode(Encoding::Json, scanned.body)?;
//! assert_eq!(map.data.unwrap()["text"], "hello");
//! # Ok::<(), windlass_wire::Error>(())
//! ```
//!
//! # Limits
//!
//! Truncated or malformed input, and input past a limit, gives an [`Error`]. Memory is taken for
//! bytes that have arrived, never for a length that the input only claims.
//!
//! - A watch event or list item may have 32 MiB ([`MAX_FRAME_BYTES`]). An API server accepts
//!   objects of up to 3 MiB. A whole list or watch has no limit.
//! - Objects and lists may lie 127 deep ([`MAX_DEPTH`]) in the part that a type reads. A CRD takes
//!   two levels for each level of its schema. What is only passed over has no limit.

mod decode;
mod encoding;
mod error;
mod framing;
mod json;
mod protobuf;
mod scan;

pub use decode::Schema;
pub use encoding::Encoding;
pub use error::Error;
pub use framing::{EventType, ListDecoder, ListMeta, WatchDecoder, WatchEvent};
pub use json::{decode as decode_json, members as json_members};
pub use protobuf::Envelope;
pub use scan::{Header, Owner, Scanned, Scanner};

/// The size of the largest watch event or list item that is accepted.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// How many objects and lists may lie within each other. It is serde_json's limit, so that both
/// encodings accept the same objects.
pub const MAX_DEPTH: usize = 127;
