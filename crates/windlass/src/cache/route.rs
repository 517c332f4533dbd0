//! Where the reads of one Rust type go.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::informer::Informer;
use super::{Form, Intake};
use crate::object::Endpoint;
use crate::{Error, ErrorKind, Kind, Object, Result};

/// So many lists from the server are worth a hint in the log.
const LIVE_LISTS_BEFORE_HINT: u32 = 10;

/// A kind, and how much of it a Rust type needs.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) kind: Kind,
    /// `None` if discovery must supply it.
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) form: Form,
}

impl View {
    pub(crate) fn of<K: Object<DynamicType = ()>>() -> Self {
        let kind = Kind::of::<K>();
        Self { form: Form::needed_by::<K>(&kind), endpoint: Endpoint::of::<K>(), kind }
    }

    pub(crate) fn dynamic(kind: Kind) -> Self {
        Self { kind, endpoint: None, form: Form::Json }
    }

    /// `dynamic` names the kind if the type does not.
    pub(crate) fn new<K: Object>(dynamic: Option<&Kind>) -> Result<Self> {
        let endpoint = Endpoint::of::<K>();
        let kind =
            endpoint.as_ref().map(|endpoint| &endpoint.kind).or(dynamic).ok_or_else(|| {
                let message = "a dynamic object needs its kind: name it with `dynamic(kind)`";
                Error::new(ErrorKind::InvalidInput, message)
            })?;
        Ok(Self { form: Form::needed_by::<K>(kind), kind: kind.clone(), endpoint })
    }
}

pub(crate) struct Route {
    pub(crate) endpoint: Endpoint,
    pub(crate) form: Form,
    pub(crate) informer: Option<Arc<Informer>>,
    /// False if reads are to go to the server although there is an informer.
    pub(super) cached: bool,
    pub(super) live_lists: AtomicU32,
}

impl Route {
    /// The informer that answers reads in `namespace`.
    pub(crate) fn reader(&self, namespace: &str) -> Option<&Informer> {
        self.cached_by().filter(|informer| informer.covers(namespace))
    }

    /// The informer that answers reads in the namespaces that it watches.
    pub(crate) fn cached_by(&self) -> Option<&Informer> {
        self.informer.as_deref().filter(|_| self.cached)
    }

    /// How to ask for and take in a write's reply, so that it serves the cache as well as the caller.
    pub(crate) fn reply(&self) -> (Form, Intake) {
        let informer = self.informer.as_deref();
        let form = informer.map_or(self.form, |informer| self.form.max(informer.form()));
        let keep_managed_fields =
            informer.is_none_or(|informer| informer.intake.keep_managed_fields);
        (form, Intake::plain(&self.endpoint.kind, keep_managed_fields))
    }

    /// The intake of the cache that readers of this route see, which may transform.
    pub(crate) fn cached_intake(&self, namespace: &str) -> Option<&Intake> {
        self.reader(namespace).map(|informer| &informer.intake)
    }

    /// Counts a list that the caller did not ask to go to the server.
    pub(crate) fn note_uncached_list(&self) {
        if self.live_lists.fetch_add(1, Relaxed) + 1 == LIVE_LISTS_BEFORE_HINT {
            let kind = self.endpoint.kind.name();
            let hint = match self.cached_by() {
                Some(_) => {
                    "select by an index rather than a field, and in a watched namespace".into()
                }
                None => format!("to cache it, watch it or add CacheConfig::kind::<{kind}>(..)"),
            };
            tracing::info!(kind = %self.endpoint.kind, "lists keep going to the server; {hint}");
        }
    }
}
