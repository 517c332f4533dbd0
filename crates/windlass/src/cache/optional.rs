//! Kinds that the server need not serve.

use std::sync::Arc;

use super::{Informer, InformerHandle};
use crate::{Error, ErrorKind};

/// The watches that can do without a kind, and those that cannot. Each holds a clone of its side.
#[derive(Default)]
pub(super) struct Demand {
    optional: Arc<()>,
    required: Arc<()>,
}

impl InformerHandle {
    /// Says whether a controller's watch can do without the kind. Other handles have no say.
    pub(crate) fn demanded(mut self, optional: bool) -> Self {
        let demand = &self.informer.demand;
        self.demand = Some(if optional { &demand.optional } else { &demand.required }.clone());
        self
    }
}

impl Informer {
    /// Whether `error` only says that a kind is missing which nobody insists on.
    pub(super) fn tolerates(&self, error: &Error) -> bool {
        let Demand { optional, required } = &self.demand;
        error.kind() == ErrorKind::UnknownKind
            && Arc::strong_count(optional) > 1
            && Arc::strong_count(required) == 1
    }

    /// Whether the kind is optional and not served.
    pub(super) fn is_absent(&self) -> bool {
        self.problem().is_some_and(|problem| self.tolerates(&problem))
    }

    /// Like [`usable`](Self::usable), but an absent kind will not do.
    pub(crate) async fn served(&self) {
        self.wait_until(|| self.is_usable() && !self.is_absent()).await;
    }

    /// Waits until the kind has been absent, and is served.
    pub(crate) async fn appeared(&self) {
        self.wait_until(|| self.is_absent()).await;
        self.served().await;
    }
}
