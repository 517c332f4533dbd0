//! A manager that describes itself in place of running.

use parking_lot::Mutex;

use super::runnable::Work;
use super::{Manager, ManagerBuilder, Runnable, signals};
use crate::manifests::{self, Operator, Options};
use crate::{Crd, Permission, Result};

impl From<Crd> for Runnable {
    fn from(crd: Crd) -> Self {
        Self(Work::Crd(crd))
    }
}

impl From<Permission> for Runnable {
    fn from(permission: Permission) -> Self {
        Self(Work::Permission(Box::new(permission)))
    }
}

/// What `OPERATOR manifests` was asked, and has been told so far.
pub(super) struct Description {
    options: Options,
    operator: Mutex<Operator>,
}

impl Description {
    /// Takes down what `work` declares. Watches and webhooks are read off the manager at the end.
    pub(super) fn note(&self, work: &Work) {
        let mut operator = self.operator.lock();
        match work {
            Work::Crd(crd) => operator.crds.push(crd.clone()),
            Work::Permission(permission) => operator.permissions.push(*permission.clone()),
            Work::Controller(controller) => {
                operator.permissions.extend(controller.permissions());
                operator.reconciled.extend(controller.primary());
            }
            _ => {}
        }
    }

    pub(super) fn write(&self) -> Result<()> {
        manifests::write(&self.operator.lock(), &self.options)
    }
}

impl ManagerBuilder {
    /// A manager that opens no port and handles no signal.
    pub(super) fn build_for_manifests(self, options: Options) -> Result<Manager> {
        let (election, metrics_secure) = (self.election.clone(), self.metrics_secure);
        let probe_paths = self.probe_paths.clone();
        // The Deployment turns the election on, so its settings must hold.
        let builder = self.leader_election(election.clone().enabled(true));
        let manager = builder.probe_address("").metrics_address("").status_address("").build()?;
        let operator = Operator {
            name: manager.0.name.clone(),
            crds: Vec::new(),
            permissions: Vec::new(),
            reconciled: Vec::new(),
            cache: manager.cache().clone(),
            webhooks: manager.webhook_server().clone(),
            lease_name: election.lease_name,
            lease_namespace: election.namespace,
            sharded: manager.0.sharding.is_some(),
            metrics_secure,
            probe_paths,
            shutdown: manager.0.grace_period + signals::OVERTIME,
        };
        manager
            .0
            .description
            .get_or_init(|| Description { options, operator: Mutex::new(operator) });
        Ok(manager)
    }
}

impl Manager {
    /// Whether the program was run as `OPERATOR manifests`. Then [`run`](Self::run) only writes
    /// them, and `main` can skip connecting to whatever else it uses.
    pub fn is_writing_manifests(&self) -> bool {
        self.0.description.get().is_some()
    }
}
