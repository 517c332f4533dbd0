//! The test kit's own behaviour.

mod control_plane;
mod eventually;
mod files;
mod gadget;
mod lifetime;
mod proxy;
