//! The benchmark's data, for any test that wants a large and lifelike cluster.

mod data;

pub use data::{Dataset, Etcd, Kind, NAMESPACES, Record, Stored, create_namespaces, parent};
