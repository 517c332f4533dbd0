//! Kubernetes' controller-runtime, for Rust. You write one `async fn` that moves an object toward
//! its spec, and Windlass does the rest.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::Namespace;
//! use windlass::prelude::*;
//!
//! #[tokio::main]
//! async fn main() -> windlass::Result<()> {
//!     let manager = Manager::from_args("teams")?;
//!     manager.add(Controller::for_kind::<Namespace>().reconcile(reconcile))?;
//!     manager.run().await
//! }
//!
//! async fn reconcile(namespace: Arc<Namespace>, cx: Context) -> Outcome {
//!     if let Some((team, _)) = namespace.name().split_once('-') {
//!         cx.client().edit(&namespace, |namespace| namespace.set_label("team", team)).await?;
//!     }
//!     Ok(Action::done())
//! }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Run an operator, with flags, probes and leader election | [`Manager`], [`LeaderElection`], [`Runnable`] |
//! | Say what is reconciled, and when | [`Controller`], [`Watch`], [`Predicate`], [`Source`] |
//! | Write a reconciler | [`Context`], [`Outcome`], [`Reconciler`], [`Children`] |
//! | Read and write objects | [`Client`], [`Query`], [`Object`], [`Conditions`] |
//! | Choose what is cached, and index it | [`CacheConfig`], [`Cache`], [`Metadata`] |
//! | Default, validate or convert objects | [`webhook`] |
//! | Report what happens | [`Recorder`], [`Metrics`] |
//! | Generate CRDs and RBAC | [`Crd`], [`Permission`] |
//! | Work without a manager | [`Client::new`], [`Cluster`], [`Config`] |
//!
//! The manual is in the repository's `docs` folder, and the crate `windlass-test` tests operators.
//!
//! Objects are the types of k8s-openapi 0.29 and of kube 5's `#[derive(CustomResource)]`. Your
//! program chooses the Kubernetes version, with a feature of k8s-openapi. Windlass runs on tokio, and
//! its API also has types of serde, serde_json, futures, http, bytes, tower, clap and
//! tracing-subscriber.

mod backoff;
mod cache;
mod client;
mod cluster;
mod clusters;
mod controller;
mod crypto;
mod digest;
mod discovery;
mod error;
mod events;
mod health;
mod manager;
mod manifests;
mod merge;
mod metrics;
mod names;
mod object;
mod panic;
mod permission;
mod selector;
mod serve;
mod slot;
mod transport;
pub mod webhook;

pub use backoff::{Backoff, Exponential};
pub use cache::{
    Cache, CacheConfig, CacheOptions, Change, Changes, NamespaceList, Origin, Snapshot,
};
pub use client::{
    Client, DeleteOptions, FieldValidation, Ignore, Patch, Propagation, Subresource, Upserted,
};
pub use cluster::Cluster;
pub use controller::{
    Action, Cause, Children, Context, Controller, ControllerBuilder, Enqueue, NoPrimary, OrRetry,
    Outcome, Predicate, Priority, RateLimit, ReconcileError, Reconciler, Request, Source, Trigger,
    Watch, Watches,
};
pub use error::{Error, ErrorKind, Result};
pub use events::{Event, Recorder};
pub use manager::{
    Flags, Group, LeaderElection, Manager, ManagerBuilder, Runnable, RunnableContext,
};
pub use manifests::Crd;
pub use metrics::{Counter, FloatGauge, Gauge, Histogram, Metrics};
pub use object::{AsKey, AsObject, Conditions, Key, Kind, Metadata, Object, WithStatus};
pub use permission::Permission;
pub use selector::{FieldSelector, LabelSelector, Query};
pub use transport::Config;

/// What `windlass-test` needs from inside. It may change in any release.
#[doc(hidden)]
pub mod test_hooks {
    pub use crate::controller::reconcile_once;
    pub use crate::manager::Activity;
    pub use crate::object::definition_of;
}

/// What nearly every operator uses: `use windlass::prelude::*;`.
pub mod prelude {
    #[doc(no_inline)]
    pub use std::sync::Arc;

    #[doc(no_inline)]
    pub use kube::core::DynamicObject;

    #[doc(no_inline)]
    pub use crate::webhook::{Admission, Conversion, Denial, FieldErrors, Verdict, Webhook};
    #[doc(no_inline)]
    pub use crate::{
        Action, Client, Conditions, Context, Controller, Crd, Ignore, Key, Kind, Manager, Metadata,
        Object, OrRetry, Outcome, Permission, Predicate, Query, ReconcileError, Reconciler, Source,
        Watch,
    };
}

/// Settings for a property test that tries the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
