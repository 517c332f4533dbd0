//! The clusters that a manager holds beside its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use smol_str::SmolStr;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::invalid;
use crate::{Client, Cluster, Error, Result};

/// Further clusters by name. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Clusters(pub(crate) watch::Sender<BTreeMap<SmolStr, Member>>);

/// A further cluster, and what is known of its server.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) cluster: Cluster,
    /// Why it cannot be reached, if it cannot.
    pub(crate) problem: Option<Error>,
    /// How often it has come back.
    pub(crate) recoveries: u64,
    /// Also tells this cluster from a later one of its name.
    pub(crate) removed: Arc<CancellationToken>,
}

impl Clusters {
    /// The cluster called `name`, whose client may write only while `like` may.
    pub(crate) fn get(&self, name: &str, like: &Client) -> Result<Cluster> {
        match self.0.borrow().get(name) {
            Some(Member { problem: None, cluster, .. }) => Ok(cluster.fenced_like(like)),
            Some(Member { problem: Some(problem), .. }) => {
                Err(problem.clone().context(format_args!("the cluster {name} is unreachable")))
            }
            None => Err(invalid(format!("there is no cluster {name:?}"))),
        }
    }

    /// Makes reads include every write that has completed by now, without waiting for any server.
    pub(crate) fn catch_up(&self) {
        self.0.borrow().values().for_each(|member| member.cluster.cache().distrust());
    }
}

impl Member {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.removed, &other.removed)
    }
}
