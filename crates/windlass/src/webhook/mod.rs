//! Admission, conversion and authentication webhooks, and the server that answers them.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::Pod;
//! use windlass::prelude::*;
//!
//! async fn default(pod: &mut Pod, _: &Admission) -> Verdict {
//!     pod.spec.get_or_insert_default().enable_service_links = Some(false);
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> windlass::Result<()> {
//!     let manager = Manager::from_args("pod-policy")?;
//!     manager.add(Webhook::for_kind::<Pod>().defaulter(default))?;
//!     manager.run().await
//! }
//! ```
//!
//! A [`Webhook`] changes or refuses writes, a [`Conversion`] translates between the versions of a
//! custom kind, and an [`Endpoint`] can also check tokens or answer plain HTTP. A manager serves
//! them all on every replica, and so does a [`Server`] on its own.

mod admission;
mod authentication;
mod certificates;
mod config;
mod conversion;
mod denial;
mod endpoint;
mod field_errors;
mod registration;
mod review;
mod routes;
mod server;

pub use admission::{Admission, Defaulter, FailurePolicy, Operation, Validator, Webhook};
pub use authentication::{Authenticator, Identity, TokenRequest};
pub use certificates::{CertificateRights, SelfManaged};
pub use config::ServerConfig;
pub use conversion::Conversion;
pub use denial::{Denial, Verdict};
pub use endpoint::Endpoint;
pub use field_errors::FieldErrors;
pub use registration::{Destination, Registration};
pub use server::Server;
