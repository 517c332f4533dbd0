//! Test Kubernetes operators against a real or an in-memory API server.
//!
//! | To | Use |
//! |---|---|
//! | Test a reconciler's logic in milliseconds, on a paused clock | [`MemoryServer`] |
//! | Check that it converges wherever it is interrupted | [`Convergence`] |
//! | Test under real RBAC, admission, defaulting and validation | [`ControlPlane`] |
//! | Fail, delay or count requests | [`MemoryServer::on`], [`Proxy`], [`Requests`] |
//! | Wait for something | [`Operator::idle`], [`eventually()`] |
//!
//! Setting up a fixture panics where it fails, since no test could go on without it. What depends
//! on the machine or on a file returns an [`Error`].

#![warn(missing_debug_implementations)]

mod binaries;
mod control_plane;
mod convergence;
mod error;
mod eventually;
mod files;
mod intercept;
mod memory;
mod operator;
mod pki;
mod port;
mod proxy;
mod status;
mod webhooks;

pub use control_plane::{
    ControlPlane, ControlPlaneBuilder, DeployBuilder, Deployed, EtcdSnapshot, User,
};
pub use convergence::Convergence;
pub use error::{Error, Result};
pub use eventually::{Eventually, ProbeResult, eventually};
pub use intercept::{LoggedRequest, RequestLog, Requests, Rule, RuleBuilder, Verb};
pub use memory::MemoryServer;
pub use operator::{Operator, Reconciled};
pub use proxy::{Outage, Proxy};
pub use webhooks::{LocalWebhooks, assert_round_trip};
