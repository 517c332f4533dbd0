//! The test kit's own behaviour.

mod control_plane;
mod eventually;
mod gadget;
mod proxy;
