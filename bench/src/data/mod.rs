//! Objects like a real cluster's, drawn from a seed, and a quick way to put them in one.

mod deployment;
mod draw;
mod etcd;
mod managed_fields;
mod node;
mod pod;
mod router;
mod secret;
mod stored;
mod workload;

use serde_json::Value;

use draw::Draw;
pub use etcd::Etcd;
pub use router::parent;
pub use stored::{Record, Stored, create_namespaces};
use workload::Workload;

/// The namespaces that the objects are spread over.
pub const NAMESPACES: [&str; 20] = [
    "accounts",
    "ads-prod",
    "analytics",
    "billing",
    "catalog",
    "checkout-prod",
    "checkout-staging",
    "data-platform",
    "edge",
    "fulfilment",
    "identity",
    "logging",
    "media",
    "messaging",
    "ml-serving",
    "monitoring",
    "payments",
    "recommendations",
    "search",
    "support-tools",
];

const PODS_PER_WORKLOAD: usize = 20;
const PODS_PER_NODE: usize = 30;

/// A kind that can be drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Kind {
    /// Running Pods, about twenty to a workload.
    Pods,
    /// Routers, a custom kind.
    Custom,
    /// Passwords, certificates and registry logins: random bytes, mostly.
    Secrets,
    /// Nodes, with their lists of images.
    Nodes,
    /// Deployments, no two with the same template.
    Deployments,
}

impl Kind {
    /// Its name on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Custom => "custom",
            _ => self.plural(),
        }
    }

    /// Its name in the API server's paths and metrics.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Pods => "pods",
            Self::Custom => "routers",
            Self::Secrets => "secrets",
            Self::Nodes => "nodes",
            Self::Deployments => "deployments",
        }
    }

    /// The API path of all objects of the kind.
    fn path(self) -> String {
        let group = match self {
            Self::Pods | Self::Secrets | Self::Nodes => "api/v1",
            Self::Custom => "apis/bench.example.com/v1",
            Self::Deployments => "apis/apps/v1",
        };
        format!("/{group}/{}", self.plural())
    }

    /// Where etcd keeps them, below `/registry`.
    fn folder(self) -> &'static str {
        match self {
            Self::Custom => "bench.example.com/routers",
            Self::Nodes => "minions",
            _ => self.plural(),
        }
    }

    /// The collection that [`bench_common::Measured::parts`] counts.
    fn parts_pointer(self) -> &'static str {
        match self {
            Self::Pods => "/spec/containers",
            Self::Custom => "/spec/routes",
            Self::Secrets => "/data",
            Self::Nodes => "/status/images",
            Self::Deployments => "/spec/template/spec/containers",
        }
    }
}

/// `count` objects of one kind. The same seed always gives the same objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dataset {
    /// What the objects are.
    pub kind: Kind,
    /// How many there are.
    pub count: usize,
    /// What they are drawn from.
    pub seed: u64,
}

impl Dataset {
    /// Object number `index`, with status and `managedFields`, after `revision` everyday changes.
    ///
    /// It has everything that the API server would have added, except a resource version.
    pub fn object(&self, index: usize, revision: u32) -> Value {
        let draw = &mut Draw::new(self.seed, self.kind.name(), index);
        match self.kind {
            Kind::Pods => {
                let workload = draw.below(self.count.div_ceil(PODS_PER_WORKLOAD));
                let node = draw.below(self.count.div_ceil(PODS_PER_NODE));
                let node = node::Address::new(self.seed, node);
                pod::pod(draw, &Workload::new(self.seed, workload), &node, index, revision)
            }
            Kind::Custom => router::router(draw, index, revision),
            Kind::Secrets => secret::secret(draw, index, revision),
            Kind::Nodes => node::node(draw, &node::Address::new(self.seed, index), revision),
            Kind::Deployments => {
                deployment::deployment(draw, &Workload::new(self.seed, index), revision)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::ValueEnum;

    use super::*;

    #[test]
    fn a_seed_decides_every_object_and_a_revision_keeps_its_identity() {
        for &kind in Kind::value_variants() {
            let data = Dataset { kind, count: 100, seed: 1 };
            let (first, revised) = (data.object(7, 0), data.object(7, 1));
            assert_eq!(first, data.object(7, 0));
            assert_ne!(first, Dataset { seed: 2, ..data }.object(7, 0));
            assert_ne!(first, revised, "{kind:?}");
            for field in ["name", "namespace", "uid"] {
                assert_eq!(first["metadata"][field], revised["metadata"][field]);
            }
        }
    }

    #[test]
    fn names_and_uids_are_unique() {
        for &kind in Kind::value_variants() {
            let data = Dataset { kind, count: 100, seed: 1 };
            let objects: Vec<_> = (0..data.count).map(|index| data.object(index, 0)).collect();
            for field in ["name", "uid"] {
                let values: HashSet<_> = objects.iter().map(|o| &o["metadata"][field]).collect();
                assert_eq!(values.len(), data.count, "{kind:?} {field}");
            }
        }
    }
}
