//! Test Kubernetes operators against a real or an in-memory API server.

mod binaries;
mod control_plane;
mod error;
mod eventually;
mod files;
mod pki;
mod port;

pub use control_plane::{ControlPlane, ControlPlaneBuilder, EtcdSnapshot, User};
pub use error::{Error, Result};
pub use eventually::{Eventually, Verdict, eventually};
