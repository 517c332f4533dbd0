//! Calling a reconciler whenever something that it cares about changes.
//!
//! A [`source`] turns changes into requests, the [`queue`] decides when each is due, and a
//! [`worker`] hands it to the [`reconciler`].

mod builder;
mod children;
mod context;
mod engine;
mod gate;
mod ledger;
mod mapper;
mod meters;
mod outcome;
mod plug;
mod predicate;
mod primary;
mod probe;
mod queue;
mod rate_limit;
mod reconciler;
mod remote;
mod share;
mod single_run;
mod source;
mod trigger;
mod watch;
mod watches;
mod worker;

use std::fmt;

use tokio_util::sync::CancellationToken;

pub use builder::{ControllerBuilder, NoPrimary};
pub use children::Children;
pub use context::Context;
pub(crate) use engine::{BoundController, Placement};
pub use outcome::{Action, OrRetry, Outcome, ReconcileError};
pub use predicate::Predicate;
pub(crate) use probe::{ControllerProbe, ControllerReport};
pub use rate_limit::RateLimit;
pub use reconciler::{Reconciler, Request};
pub(crate) use share::Share;
pub use single_run::reconcile_once;
pub use source::{Enqueue, Source};
pub use trigger::{Cause, Priority, Trigger};
pub use watch::Watch;
pub use watches::Watches;

use self::engine::{Blueprint, Settings};
use self::plug::Leads;
use crate::cache::View;
use crate::error::invalid;
use crate::names::is_label_value;
use crate::{Cache, Client, Cluster, Error, Permission, Result};

/// A reconciler, together with what triggers it. Add it to a manager to run it.
///
/// ```
/// use k8s_openapi::api::apps::v1::ReplicaSet;
/// use k8s_openapi::api::core::v1::Pod;
/// use windlass::prelude::*;
///
/// let controller = Controller::for_kind::<ReplicaSet>().owns::<Pod>().workers(16).reconcile(reconcile);
///
/// async fn reconcile(set: Arc<ReplicaSet>, cx: Context) -> Outcome {
///     let pods = cx.client().list::<Pod>(Query::owned_by(&set)).await?;
///     println!("{} has {} Pods", set.name(), pods.len());
///     Ok(Action::done())
/// }
/// ```
#[must_use]
pub struct Controller {
    settings: Settings,
    /// Each source's kind in the controller's own cluster, if it has one, and where it leads.
    watches: Vec<(Option<View>, Leads)>,
    bind: Box<Bind>,
}

type Bind = dyn FnOnce(Settings, &Cluster, Client) -> Result<BoundController> + Send;

impl Controller {
    fn new<R: Request>(settings: Settings, blueprint: Blueprint<R>) -> Self {
        Self {
            settings,
            watches: blueprint.sources.iter().map(|s| (s.view.clone(), s.leads.clone())).collect(),
            bind: Box::new(|settings, cluster, client| blueprint.bind(settings, cluster, client)),
        }
    }

    /// Runs without a manager, and so without leader election, until `shutdown` completes and the
    /// running reconciles have finished. Dropping the future aborts them.
    pub async fn run_until(self, cluster: Cluster, shutdown: impl Future) -> Result<()> {
        let stop = CancellationToken::new();
        let running = self.bind(&cluster, cluster.client().clone())?.run(stop.clone());
        let stopping = async {
            shutdown.await;
            stop.cancel();
        };
        tokio::join!(running, stopping);
        Ok(())
    }

    /// The name that logs and metrics show.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub(crate) fn needs_leadership(&self) -> bool {
        self.settings.needs_leadership
    }

    /// The primary kind, with no right yet.
    pub(crate) fn primary(&self) -> Option<Permission> {
        self.settings.primary.as_ref().map(permission_on)
    }

    /// What it writes, and whatever else it declares.
    pub(crate) fn permissions(&self) -> impl Iterator<Item = Permission> {
        let Settings { owned, permissions, .. } = &self.settings;
        let children = owned.iter().map(|view| permission_on(view).create().edit().delete());
        let owner = self.primary().filter(|_| !owned.is_empty()).map(Permission::set_as_controller);
        children.chain(owner).chain(permissions.iter().cloned())
    }

    /// Refuses what could run in no cluster.
    pub(crate) fn check(&self) -> Result<()> {
        let Settings { name, workers, mistake, .. } = &self.settings;
        let cause = if name.is_empty() || !is_label_value(name) {
            format!("the controller name {name:?} is not valid as a label's value")
        } else if let Some(mistake) = mistake {
            mistake.clone()
        } else if *workers == 0 {
            format!("the controller {name} has no workers")
        } else if self.watches.is_empty() {
            format!("the controller {name} watches nothing")
        } else {
            return Ok(());
        };
        Err(invalid(cause))
    }

    /// Whether replicas can divide its keys: they are those of a kind, and all hear every trigger.
    pub(crate) fn is_divisible(&self) -> bool {
        let outside = self.watches.iter().any(|(_, leads)| matches!(leads, Leads::FromOutside));
        self.settings.primary.is_some() && self.needs_leadership() && !outside
    }

    /// Refuses a watch that would miss changes, since its kind follows the shard.
    pub(crate) fn check_shard(&self, cache: &Cache) -> Result<()> {
        let primary = self.settings.primary.as_ref().and_then(|view| view.endpoint.as_ref());
        self.watches.iter().try_for_each(|watch| match watch {
            (_, Leads::WhereverSet(check)) => check(cache),
            (None, _) => Ok(()),
            (Some(view), leads) => {
                let affinity = leads.affinity(primary).filter(|_| self.is_divisible());
                cache.check_shard(&view.kind, affinity.as_ref())
            }
        })
    }

    pub(crate) fn placed(mut self, placement: Placement) -> Self {
        self.settings.placement = placement;
        self
    }

    /// Starts caching the watched kinds, so that a standby is warm. Reconcilers get `client`.
    pub(crate) fn bind(self, cluster: &Cluster, client: Client) -> Result<BoundController> {
        self.check()?;
        let adding = |error: Error| error.context(format_args!("add controller {}", self.name()));
        self.check_shard(cluster.cache()).map_err(adding)?;
        (self.bind)(self.settings, cluster, client)
    }
}

fn permission_on(view: &View) -> Permission {
    Permission::new(view.kind.clone(), view.endpoint.clone())
}

impl fmt::Debug for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Controller").field(&self.settings.name).finish()
    }
}
