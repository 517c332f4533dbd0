//! Change at run time, further clusters, and sharding.

mod clusters;
mod controllers;
mod namespaces;
mod operator;
mod support;
mod watches;
