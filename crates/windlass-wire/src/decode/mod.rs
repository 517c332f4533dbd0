//! From the bytes of one object to a Rust type.
//!
//! JSON goes through serde_json. Protobuf goes through [`node::Node`], which shows a message to
//! serde in the shape that its JSON would have.

mod coverage;
mod deserializer;
mod elements;
mod entries;
mod node;
mod place;
mod probe;
mod schema;

pub use schema::Schema;
