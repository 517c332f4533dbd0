//! One state of one object: a header to work with, and bytes to decode on demand.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use smallvec::SmallVec;
use windlass_wire::{Encoding, Header};

use super::body::Body;
use super::codec::{Codec, Form, Retention};
use super::{Ties, Uid, Version};
use crate::{Error, ErrorKind, Key, Kind, Object, Query, Result};

pub(crate) struct Record {
    pub(crate) key: Key,
    pub(crate) uid: Uid,
    pub(crate) version: Version,
    pub(crate) generation: i64,
    pub(crate) annotations_hash: u64,
    pub(crate) deleting: bool,
    pub(crate) has_finalizers: bool,
    pub(crate) ties: Arc<Ties>,
    pub(super) codec: Arc<Codec>,
    pub(super) body: Body,
    /// One entry for each Rust type that this state was read as.
    decoded: Mutex<SmallVec<[Arc<dyn Any + Send + Sync>; 1]>>,
    /// Whether `decoded` was used since the budget last looked.
    pub(super) reread: AtomicBool,
    /// The budget's clock when this state was last decoded, or 0.
    pub(super) decoded_at: AtomicU32,
    undecodable: AtomicBool,
}

/// Whether a decoded object will be read again.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Unknown,
    Likely,
    Certain,
}

impl Record {
    pub(super) fn new(header: &Header<'_>, ties: Arc<Ties>, body: Body, codec: Arc<Codec>) -> Self {
        Self {
            key: Key::new(&header.namespace, &header.name),
            uid: Uid::new(&header.uid),
            version: Version::new(&header.resource_version),
            generation: header.generation,
            annotations_hash: header.annotations_hash,
            deleting: header.deleting,
            has_finalizers: header.has_finalizers,
            ties,
            codec,
            body,
            decoded: Mutex::default(),
            reread: AtomicBool::new(false),
            decoded_at: AtomicU32::new(0),
            undecodable: AtomicBool::new(false),
        }
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.codec.kind
    }

    /// Whether it holds all that a view in `form` needs.
    pub(crate) fn serves(&self, form: Form) -> bool {
        self.codec.form >= form
    }

    /// The object as a `K`, shared with other readers if it was read lately.
    pub(crate) fn read<K: Object>(self: &Arc<Self>) -> Result<Arc<K>> {
        self.read_keeping(false)
    }

    /// With `keep`, the object stays decoded whatever the budget says.
    pub(crate) fn read_keeping<K: Object>(self: &Arc<Self>, keep: bool) -> Result<Arc<K>> {
        if let Some(object) = self.already_decoded() {
            return Ok(object);
        }
        let object = Arc::new(self.decode::<K>().inspect_err(|error| self.report(error))?);
        self.retain(object.clone(), if keep { Need::Certain } else { Need::Unknown });
        Ok(object)
    }

    /// Touches what [`Record::already_decoded`] needs. Its lock would wait for each miss in turn.
    pub(super) fn prefetch(&self) {
        std::hint::black_box((self.decoded.is_locked(), self.reread.load(Relaxed)));
    }

    pub(crate) fn already_decoded<K: Object>(&self) -> Option<Arc<K>> {
        let object = self.decoded.lock().iter().find(|object| object.is::<K>())?.clone();
        self.reread.store(true, Relaxed);
        object.downcast().ok()
    }

    /// A copy of the object that is the caller's alone.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let Codec { schema, encoding, .. } = &*self.codec;
        schema.decode(*encoding, &self.body.bytes()).map_err(|error| self.decode_error(error))
    }

    /// The JSON that the server holds, if this record has all of it.
    pub(crate) fn exact_json(&self) -> Result<Option<Value>> {
        let Codec { schema, encoding, transformed, .. } = &*self.codec;
        if *transformed {
            return Ok(None);
        }
        schema
            .to_json_exact(*encoding, &self.body.bytes())
            .map_err(|error| self.decode_error(error))
    }

    /// The text of [`Record::exact_json`], which takes no parsing if it is what was stored.
    pub(crate) fn exact_text(&self) -> Result<Option<Cow<'_, [u8]>>> {
        match *self.codec {
            Codec { encoding: Encoding::Json, transformed: false, .. } => {
                Ok(Some(self.body.bytes()))
            }
            _ => Ok(self.exact_json()?.map(|json| json.to_string().into_bytes().into())),
        }
    }

    /// Whether the parts of `query` that the header can answer hold.
    pub(crate) fn matches(&self, query: &Query) -> bool {
        (query.namespace.is_empty() || query.namespace == self.key.namespace())
            && self.ties.match_owner(query)
            && self.ties.match_labels(query)
            && query.fields.admits_key(self.key.namespace(), self.key.name())
    }

    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.body.stored_length()
    }

    pub(super) fn forget_decoded(&self) {
        let decoded = std::mem::take(&mut *self.decoded.lock());
        drop(decoded); // Outside the lock: freeing an object takes as long as decoding it.
    }

    /// Takes over what was decoded from `reply`, if that is the same state. A write triggers its
    /// own reconciler, which is about to read the object again.
    pub(super) fn succeed(self: &Arc<Self>, reply: &Self) {
        let same = (reply.uid, reply.version) == (self.uid, self.version);
        if same && reply.codec.home.is_none() && self.serves(reply.codec.form) {
            let decoded = std::mem::take(&mut *reply.decoded.lock());
            decoded.into_iter().for_each(|object| self.retain(object, Need::Likely));
        }
    }

    fn retain(self: &Arc<Self>, object: Arc<dyn Any + Send + Sync>, need: Need) {
        let size = size_of_val(&*object) + self.codec.decoded_size(self.body.length());
        let store = || {
            let mut decoded = self.decoded.lock();
            let is_new = decoded.iter().all(|other| (**other).type_id() != (*object).type_id());
            decoded.extend(is_new.then_some(object));
            is_new
        };
        // A record with no home lives only until its caller is done, or the watch reports it.
        match self.codec.home.as_ref().map(|home| &home.retention) {
            Some(Retention::Within(budget)) if need != Need::Certain => {
                budget.offer(self, size, need == Need::Likely, store);
            }
            _ => _ = store(),
        }
    }

    fn decode_error(&self, cause: windlass_wire::Error) -> Error {
        Error::new(ErrorKind::Decode, format!("decode {} {}", self.kind(), self.key))
            .with_source(cause)
    }

    fn report(&self, error: &Error) {
        if let Some(home) = &self.codec.home
            && !self.undecodable.swap(true, Relaxed)
        {
            home.undecodable.add(1);
            tracing::warn!(%error, "an object does not fit its Rust type");
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if let (true, Some(home)) = (*self.undecodable.get_mut(), &self.codec.home) {
            home.undecodable.add(-1);
        }
    }
}
