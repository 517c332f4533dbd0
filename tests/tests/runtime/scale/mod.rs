//! Change at run time, further clusters, and sharding.

mod clusters;
mod controllers;
mod namespaces;
mod operator;
mod replicas;
mod role;
mod shards;
mod support;
mod watches;
