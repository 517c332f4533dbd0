//! The forms that a kind is fetched in, and how their bytes become records.

use std::sync::Arc;

use windlass_wire::{Encoding, Envelope, Scanned, Scanner, Schema};

use super::body::{Body, Packer};
use super::budget::Budget;
use super::config::Transform;
use super::{Record, Ties};
use crate::{Error, ErrorKind, Gauge, Kind, Object, Result, panic};

/// How much of a kind is fetched. Each form can serve the views of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    Metadata,
    /// Whole objects, less any field that is newer than our protobuf table.
    Protobuf,
    Json,
}

impl Form {
    /// The least form that can serve the view `K` of `kind`.
    pub(crate) fn needed_by<K: Object>(kind: &Kind) -> Self {
        let schema = || Schema::new(&kind.api_version(), kind.name());
        match K::metadata_api() {
            true => Self::Metadata,
            false if schema().has_protobuf() && schema().covers::<K>() => Self::Protobuf,
            false => Self::Json,
        }
    }

    /// The Accept header for one object or a watch.
    pub(crate) fn accept(self) -> &'static str {
        match self {
            Self::Metadata => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
                 application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            Self::Protobuf => "application/vnd.kubernetes.protobuf,application/json",
            Self::Json => "application/json",
        }
    }

    pub(crate) fn accept_list(self) -> &'static str {
        match self {
            Self::Metadata => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
                 application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
            whole => whole.accept(),
        }
    }
}

/// What the records of one response have in common.
pub(crate) struct Codec {
    pub(super) kind: Kind,
    pub(super) schema: Schema,
    pub(super) encoding: Encoding,
    pub(super) form: Form,
    pub(super) transformed: bool,
    /// `None` for a live read, and for a write's reply even while it is overlaid on the store.
    pub(super) home: Option<Home>,
}

#[derive(Clone)]
pub(super) struct Home {
    pub(super) retention: Retention,
    pub(super) undecodable: Gauge,
}

#[derive(Clone)]
pub(super) enum Retention {
    Within(Arc<Budget>),
    Always,
}

impl Codec {
    /// A rough size of the heap that `length` bytes decode to; k8s-openapi's structs are sparse.
    pub(super) fn decoded_size(&self, length: usize) -> usize {
        match self.encoding {
            Encoding::Protobuf => 8 * length,
            Encoding::Json => 4 * length,
        }
    }
}

/// How the objects of one kind are taken in.
#[derive(Clone)]
pub(crate) struct Intake {
    pub(super) kind: Kind,
    pub(super) keep_managed_fields: bool,
    pub(super) transform: Option<Transform>,
    pub(super) home: Option<Home>,
}

impl Intake {
    /// Takes objects as the server sends them, for one caller.
    pub(crate) fn plain(kind: &Kind, keep_managed_fields: bool) -> Self {
        Self { kind: kind.clone(), keep_managed_fields, transform: None, home: None }
    }

    /// Starts on a response in `encoding` to a request for `form`.
    pub(crate) fn open(&self, form: Form, encoding: Encoding) -> Ingest {
        let stage = |encoding, transformed| {
            let (api_version, kind) = (self.kind.api_version(), self.kind.name());
            let (schema, form) = match (form, encoding) {
                (Form::Metadata, _) => (Schema::metadata_only(&api_version, kind), form),
                (_, Encoding::Protobuf) => (Schema::new(&api_version, kind), Form::Protobuf),
                (_, Encoding::Json) => (Schema::new(&api_version, kind), Form::Json),
            };
            let scanner = Scanner::new(schema.clone(), self.keep_managed_fields);
            let (kind, home) = (self.kind.clone(), self.home.clone());
            let codec = Codec { kind, schema, encoding, form, transformed, home };
            Stage { scanner, codec: Arc::new(codec) }
        };
        let transform = self.transform.clone().map(|f| (f, stage(Encoding::Json, true)));
        Ingest { arrival: stage(encoding, false), transform }
    }

    /// `record`, which was taken in plainly, as this intake would have left it.
    pub(crate) fn adopt(&self, record: &Arc<Record>) -> Result<Arc<Record>> {
        if self.transform.is_none() {
            return Ok(record.clone());
        }
        let mut ingest = self.open(record.codec.form, record.codec.encoding);
        ingest.record(&record.body.bytes(), None).map(Arc::new)
    }
}

/// Turns the objects of one response into records.
pub(crate) struct Ingest {
    arrival: Stage,
    transform: Option<(Transform, Stage)>,
}

struct Stage {
    scanner: Scanner,
    codec: Arc<Codec>,
}

impl Ingest {
    /// A bookmark's resourceVersion, and whether it ends the initial events.
    pub(super) fn bookmark(&mut self, object: &[u8]) -> Result<(String, bool)> {
        let Stage { scanner, codec } = &mut self.arrival;
        let header = scanner.scan(codec.encoding, object).map_err(unreadable)?.header;
        Ok((header.resource_version.into_owned(), header.initial_events_end))
    }

    /// The record of a whole response body.
    pub(crate) fn reply(&mut self, body: &[u8]) -> Result<Arc<Record>> {
        let object = match self.arrival.codec.encoding {
            Encoding::Protobuf => Envelope::open(body).map_err(unreadable)?.object,
            Encoding::Json => body,
        };
        self.record(object, None).map(Arc::new)
    }

    /// With a packer, the record is stored compactly, which pays if it is to stay.
    pub(crate) fn record(&mut self, object: &[u8], packer: Option<&mut Packer>) -> Result<Record> {
        self.record_at(object, packer, |_| {})
    }

    /// Also shows the object's resourceVersion as text, which the record does not keep.
    pub(super) fn record_at(
        &mut self,
        object: &[u8],
        packer: Option<&mut Packer>,
        version: impl FnOnce(&str),
    ) -> Result<Record> {
        let Stage { scanner, codec } = &mut self.arrival;
        let Scanned { header, body } = scanner.scan(codec.encoding, object).map_err(unreadable)?;
        version(&header.resource_version);
        // Of another replica's object, only the header is needed, to leave it out.
        if packer.as_ref().and_then(|p| p.sieve.as_ref()).is_some_and(|s| !s.passes_header(&header))
        {
            let (ties, body) = (Ties::of_header(&header).into(), Body::Whole(Box::default()));
            return Ok(Record::new(&header, ties, body, codec.clone()));
        }

        // An object that cannot be transformed is kept as it came, so that reading it names it.
        let json = self.transform.as_ref().and_then(|(transform, _)| {
            let outcome = panic::contain(|| (transform.apply)(&codec.schema, codec.encoding, body));
            let (kind, name) = (&codec.kind, &header.name);
            let warn = |error: &String| tracing::warn!(%kind, %name, error, "a transform failed");
            outcome.flatten().inspect_err(warn).ok()
        });
        let (body, codec) = match (&json, &mut self.transform) {
            (Some(json), Some((_, Stage { scanner, codec }))) => {
                (scanner.scan(Encoding::Json, json).map_err(unreadable)?.body, &*codec)
            }
            _ => (body, &*codec),
        };
        let (ties, body) = match packer {
            Some(packer) => packer.pack(&header, body),
            None => (Arc::new(Ties::of_header(&header)), Body::Whole(body.into())),
        };
        Ok(Record::new(&header, ties, body, codec.clone()))
    }
}

pub(crate) fn unreadable(cause: windlass_wire::Error) -> Error {
    Error::new(ErrorKind::Decode, "the server's reply cannot be read").with_source(cause)
}
