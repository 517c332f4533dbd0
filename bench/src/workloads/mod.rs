//! What is measured. Each workload also checks that every contestant did the work.

mod children;
mod churn;
mod converge;
mod conversion;
mod events;
mod fake;
mod kinds;
mod namespaces;
mod pages;
mod parents;
mod queue;
mod reads;
mod relist;
mod shard;
mod shrink;
mod start;
mod sync;
mod verbs;
mod views;
mod webhook;

use anyhow::Result;
use bench::Kind;
use clap::ValueEnum;

use crate::arena::Arena;
use crate::results::Samples;

/// The workloads, in the order in which they run: those that change the Pods come late, and the
/// one that leaves the API server slower comes last.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Workload {
    /// From the start of the process until each Pod was reconciled once, with a typed get
    SyncPods,
    /// The same for half as many custom objects
    SyncCustom,
    /// A cached list of about 20 Pods by label, a different label each time
    ListLabel,
    /// A cached get of a recently read Pod
    GetHot,
    /// A cached list of all Pods
    Scan,
    /// Triggers for an empty reconciler, with no API traffic
    Queue,
    /// AdmissionReviews of new Pods, over TLS to a defaulter
    Webhook,
    /// ConversionReviews of one and of a twentieth as many custom objects
    Conversion,
    /// Each verb and patch type of the client, on cached Deployments
    Verbs,
    /// Reads and writes of a custom object of 1 MB
    LargeObject,
    /// Parents that each create three children and write their status
    Converge,
    /// Declared children, one and many to a parent: made, found unchanged and pruned
    Children,
    /// Updates to half of the Pods, each reconciled
    Churn,
    /// Peak memory when a restart of the API server forces a new list
    Relist,
    /// Memory after nine Pods in ten are deleted
    Shrink,
    /// One and four sharded replicas of the widget example: caches, hand-overs and throughput
    Shard,
    /// A quarter as many Pods: as metadata, untyped, transformed, indexed, and mapped
    Views,
    /// A small operator's start, and what it costs while nothing happens
    Idle,
    /// Kubernetes events, each about another object
    Events,
    /// A metrics scrape and the status page, with five times as many failing keys
    Pages,
    /// The test kit's in-memory API server, with half as many ConfigMaps
    Fake,
    /// A cache that is limited to a hundredth as many namespaces
    Namespaces,
    /// A controller for each of a hundredth as many custom kinds
    Kinds,
}

impl Workload {
    /// Its name in the results.
    pub(crate) fn name(self, kind: Kind) -> String {
        match self.to_possible_value() {
            Some(value) if self != Self::SyncPods => value.get_name().into(),
            _ => format!("sync-{}", kind.name()),
        }
    }

    pub(crate) async fn run(self, arena: &Arena<'_>) -> Result<Samples> {
        match self {
            Self::SyncPods => sync::run(arena, arena.options.kind).await,
            Self::SyncCustom => sync::run(arena, Kind::Custom).await,
            Self::ListLabel => reads::list_label(arena).await,
            Self::GetHot => reads::get_hot(arena).await,
            Self::Scan => reads::scan(arena).await,
            Self::Queue => queue::run(arena).await,
            Self::Webhook => webhook::run(arena).await,
            Self::Conversion => conversion::run(arena).await,
            Self::Verbs => verbs::deployments(arena).await,
            Self::LargeObject => verbs::large_object(arena).await,
            Self::Converge => converge::run(arena).await,
            Self::Children => children::run(arena).await,
            Self::Churn => churn::run(arena).await,
            Self::Relist => relist::run(arena).await,
            Self::Shrink => shrink::run(arena).await,
            Self::Shard => shard::run(arena).await,
            Self::Views => views::run(arena).await,
            Self::Idle => namespaces::idle(arena).await,
            Self::Events => events::run(arena).await,
            Self::Pages => pages::run(arena).await,
            Self::Fake => fake::run(arena).await,
            Self::Namespaces => namespaces::run(arena).await,
            Self::Kinds => kinds::run(arena).await,
        }
    }
}
