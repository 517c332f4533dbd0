//! Keeps a controller off the keys that are not, or no longer, its own.

use std::any::Any;
use std::sync::Arc;

use crate::Key;
use crate::cache::Informer;

/// Only a controller whose keys can change hands has one.
pub(super) struct Gate {
    primary: Arc<Informer>,
}

impl Gate {
    pub(super) fn new(primary: &Arc<Informer>) -> Option<Self> {
        primary.has_changing_namespaces().then(|| Self { primary: primary.clone() })
    }

    /// Whether a request whose turn has come is to be reconciled.
    pub(super) fn lets_run(&self, request: &dyn Any) -> bool {
        request.downcast_ref().is_none_or(|key: &Key| self.primary.covers(key.namespace()))
    }
}
