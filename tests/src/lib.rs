//! What the behaviour tests share.

mod access;
mod objects;
mod pages;
mod process;
mod rig;
mod stage;
mod versions;

pub use access::{may_get_metrics, rule, token_of};
pub use objects::{empty_map, object};
pub use pages::{get, sample, send};
pub use process::Process;
pub use rig::{Rig, is_watching};
pub use stage::{ANY_PORT, Stage, start};
pub use versions::{Versions, versions};

#[cfg(doctest)]
#[doc = include_str!("../../docs/webhooks.md")]
mod webhooks {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cache.md")]
mod cache {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/client.md")]
mod client {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/controllers.md")]
mod controllers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/coming-from-kube-rs.md")]
mod coming_from_kube_rs {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/connecting.md")]
mod connecting {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/deploying.md")]
mod deploying {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/scaling.md")]
mod scaling {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/manager.md")]
mod manager {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/leader-election.md")]
mod leader_election {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/observability.md")]
mod observability {}
