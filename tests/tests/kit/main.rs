//! The test kit's own behaviour.

mod both_servers;
mod builtin_tables;
mod control_plane;
mod convergence;
mod differential;
mod eventually;
mod files;
mod gadget;
mod lifetime;
mod memory;
mod operator;
mod proxy;
mod raw;
