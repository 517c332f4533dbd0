//! Where the reads of one Rust type go.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use windlass_wire::Encoding;

use super::codec::Ingest;
use super::informer::Informer;
use super::{Form, Intake, Record};
use crate::error::invalid;
use crate::object::Endpoint;
use crate::{Kind, Object, Result};

/// So many lists from the server are worth a hint in the log.
const LIVE_LISTS_BEFORE_HINT: u32 = 10;
const LARGEST_SPARE_BUFFER: usize = 16 << 10;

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
                invalid(message)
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
    live_lists: AtomicU32,
    /// What took in the last reply, since setting it up costs more than a small reply does.
    spare: Mutex<Option<((Form, Encoding), Ingest)>>,
}

impl Route {
    pub(super) fn new(
        endpoint: Endpoint,
        form: Form,
        informer: Option<Arc<Informer>>,
        cached: bool,
    ) -> Self {
        let (live_lists, spare) = Default::default();
        Self { endpoint, form, informer, cached, live_lists, spare }
    }

    /// The informer that answers reads in `namespace`.
    pub(crate) fn reader(&self, namespace: &str) -> Option<&Informer> {
        self.cached_by().filter(|informer| informer.covers(namespace))
    }

    /// The informer that answers reads in the namespaces that it watches.
    pub(crate) fn cached_by(&self) -> Option<&Informer> {
        self.informer.as_deref().filter(|_| self.cached)
    }

    /// The form to ask a write's reply in, so that it serves the cache as well as the caller.
    pub(crate) fn reply_form(&self) -> Form {
        self.informer.as_ref().map_or(self.form, |informer| self.form.max(informer.form()))
    }

    /// Takes in the reply to a write that asked for `form`.
    pub(crate) fn reply(&self, form: Form, encoding: Encoding, body: &[u8]) -> Result<Arc<Record>> {
        let spare = self.spare.lock().take().filter(|(sort, _)| *sort == (form, encoding));
        let mut ingest = spare.map(|(_, ingest)| ingest).unwrap_or_else(|| {
            let keep_managed_fields =
                self.informer.as_ref().is_none_or(|informer| informer.intake.keep_managed_fields);
            Intake::plain(&self.endpoint.kind, keep_managed_fields).open(form, encoding)
        });
        let record = ingest.reply(body);
        if body.len() <= LARGEST_SPARE_BUFFER {
            *self.spare.lock() = Some(((form, encoding), ingest));
        }
        record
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
