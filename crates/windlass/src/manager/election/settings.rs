//! How a manager takes part in leader election.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::manager::leases::Timing;
use crate::names::{is_label, is_subdomain};
use crate::{Error, ErrorKind, LabelSelector, Result};

/// Which Lease the replicas of an operator compete for, and at what pace.
///
/// ```
/// use windlass::{LeaderElection, Manager};
///
/// // The ID of the Go operator that this one replaces.
/// let election = LeaderElection::new().lease_name("80807133.example.com");
/// let builder = Manager::builder("widget").leader_election(election);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    pub(in crate::manager) enabled: bool,
    pub(in crate::manager) lease_name: Option<String>,
    pub(in crate::manager) namespace: Option<String>,
    pub(in crate::manager) timing: Timing,
    pub(super) labels: BTreeMap<String, String>,
}

impl Default for LeaderElection {
    fn default() -> Self {
        Self {
            enabled: true,
            lease_name: None,
            namespace: None,
            timing: Timing::default(),
            labels: BTreeMap::new(),
        }
    }
}

impl LeaderElection {
    /// An election with the default Lease and pace.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to hold an election. Pass false to leave that choice to `--leader-elect`.
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// The name of the Lease, Go's `LeaderElectionID`. Default: the operator's name.
    pub fn lease_name(self, name: impl Into<String>) -> Self {
        Self { lease_name: Some(name.into()), ..self }
    }

    /// The namespace of the Lease. Default: that of the Pod, or of the kubeconfig's context.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Puts a label on the Lease.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// How long standbys wait for a leader that has fallen silent. Default: 15 s.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.timing.lease_duration = duration;
        self
    }

    /// How long after its last successful renewal a leader stops. Default: 10 s.
    pub fn renew_deadline(mut self, deadline: Duration) -> Self {
        self.timing.renew_deadline = deadline;
        self
    }

    /// How often the leader renews. Default: 2 s.
    pub fn retry_period(mut self, period: Duration) -> Self {
        self.timing.retry_period = period;
        self
    }

    pub(super) fn validate(&self, lease_name: &str) -> Result<()> {
        for (key, value) in &self.labels {
            _ = LabelSelector::equals(key, value)
                .map_err(|error| error.context("label the Lease"))?;
        }
        let Timing { lease_duration, renew_deadline, retry_period } = self.timing;
        let problem = if !is_subdomain(lease_name) {
            format!("{lease_name:?} cannot name a Lease: use lowercase letters, digits, - and .")
        } else if let Some(namespace) = self.namespace.as_ref().filter(|name| !is_label(name)) {
            format!("{namespace:?} cannot name a namespace: use lowercase letters, digits and -")
        } else if lease_duration > Duration::from_hours(24) {
            format!("the lease duration ({lease_duration:?}) must be at most a day")
        } else if lease_duration.saturating_sub(renew_deadline) < Duration::from_secs(1) {
            // Go replicas see renewals only to the second, so they may start counting that early.
            format!(
                "the lease duration ({lease_duration:?}) must exceed the renew deadline \
                 ({renew_deadline:?}) by at least a second"
            )
        } else if retry_period < Duration::from_millis(10) {
            format!("the retry period ({retry_period:?}) must be at least 10ms")
        } else if renew_deadline.div_duration_f64(retry_period) <= 1.2 {
            format!(
                "the renew deadline ({renew_deadline:?}) must exceed 1.2 times the retry period \
                 ({retry_period:?})"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Config, problem).context("set up leader election"))
    }
}
