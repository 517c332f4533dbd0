//! The protobuf wire format, and what Kubernetes builds on it.

mod envelope;
mod reader;
pub(crate) mod table;

pub use envelope::Envelope;
pub(crate) use envelope::{MAGIC, missing_magic};
pub(crate) use reader::{Payload, Reader, Record, last_bytes, text, varint, write_varint};
