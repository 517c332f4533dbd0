//! Selects and lists objects.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use windlass::{FieldSelector, LabelSelector};

use super::{Answer, Call};
use crate::memory::errors::Cause;
use crate::memory::object::Object;
use crate::memory::store::{Key, Store};
use crate::status::Status;

/// The objects that a list or a watch is about.
pub(super) struct Selection {
    pub(super) call: Call,
    pub(super) resource: String,
    labels: LabelSelector,
    fields: FieldSelector,
}

impl Selection {
    pub(super) fn of(call: &Call) -> Result<Self, Status> {
        let selector = |name| call.target().parameter(name).unwrap_or_default();
        let malformed = |error: windlass::Error| Status::new(400, error.to_string());
        let labels = selector("labelSelector").parse().map_err(malformed)?;
        let fields: FieldSelector = selector("fieldSelector").parse().map_err(malformed)?;
        let is_known = |field: &str| {
            matches!(field, "metadata.name" | "metadata.namespace")
                || call.kind.selectable.iter().any(|it| it == field)
        };
        if let Some(unknown) = fields.fields().find(|field| !is_known(field)) {
            return Err(Status::new(400, format!("field label not supported: {unknown}")));
        }
        Ok(Self { call: call.clone(), resource: call.kind.storage(), labels, fields })
    }

    pub(super) fn covers(&self, key: &Key) -> bool {
        key.resource == self.resource
            && ["", &key.namespace].contains(&&*self.call.target().namespace)
    }

    /// The object in the requested version, if it is selected.
    pub(super) fn pick(&self, stored: &Value) -> Result<Option<Value>, Status> {
        if !self.labels.matches(|key| stored["metadata"]["labels"][key].as_str()) {
            return Ok(None);
        }
        let object = self.call.kind.view(stored)?;
        let values: BTreeMap<_, _> =
            self.fields.fields().map(|it| (it, self.field(&object, it))).collect();
        Ok(self.fields.matches(|field| values.get(field).map(String::as_str)).then_some(object))
    }

    fn field(&self, object: &Value, path: &str) -> String {
        match object.at(path) {
            Value::String(text) => text.clone(),
            Value::Null if self.call.kind.is_custom => String::new(),
            Value::Null if matches!(path, "spec.hostNetwork" | "spec.unschedulable") => {
                "false".into()
            }
            Value::Null if path == "status.replicas" => "0".into(),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    fn is_everything(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }
}

/// Where a page starts: at which revision, and after which namespace and name.
type Position = (u64, String, String);

impl Store {
    pub(super) fn list(&self, call: &Call) -> Answer {
        let (selection, kind) = (Selection::of(call)?, &call.kind);
        let limit = match call.target().parameter("limit").map(str::parse::<usize>) {
            Some(Err(_)) => return Err(Status::new(400, "limit is not a number")),
            // The real server answers version 0 from its cache, which does not page.
            Some(Ok(limit @ 1..)) if call.requested_version()? != Some(0) => limit,
            _ => usize::MAX,
        };
        let (revision, namespace, name) = self.position(call, limit < usize::MAX)?;
        let mut remaining = self.objects_at(revision, &selection)?;
        remaining.retain(|key, _| (&key.namespace, &key.name) > (&namespace, &name));

        let (mut items, mut remaining) = (Vec::new(), remaining.into_iter());
        let mut metadata = json!({ "resourceVersion": revision.to_string() });
        while let Some((key, stored)) = remaining.next() {
            items.extend(selection.pick(stored)?);
            if items.len() == limit && remaining.len() > 0 {
                let next = json!([revision, key.namespace, key.name]).to_string();
                metadata["continue"] = json!(BASE64_URL_SAFE_NO_PAD.encode(next));
                metadata.set(
                    "remainingItemCount",
                    selection.is_everything().then_some(remaining.len()),
                );
                break;
            }
        }
        if kind.is_custom {
            metadata["continue"] = json!(metadata["continue"].as_str().unwrap_or_default());
        } else {
            for item in &mut items {
                item.remove("apiVersion");
                item.remove("kind");
            }
        }
        let list_kind = format!("{}List", kind.kind);
        Ok((
            200,
            json!({ "kind": list_kind, "apiVersion": kind.api_version, "metadata": metadata, "items": items }),
        ))
    }

    fn position(&self, call: &Call, is_paged: bool) -> Result<Position, Status> {
        let (target, asked) = (call.target(), call.requested_version()?);
        if let Some(token) = target.parameter("continue") {
            if asked > Some(0) {
                return Err(Status::new(
                    400,
                    "specifying resource version is not allowed when using continue",
                ));
            }
            let decoded = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
            return serde_json::from_slice(&decoded)
                .map_err(|_| Status::new(400, "invalid continue token"));
        }
        self.refuse_future(asked)?;
        let revision = match (asked, target.parameter("resourceVersionMatch")) {
            (Some(exact @ 1..), Some("Exact")) => exact,
            (Some(exact @ 1..), None) if is_paged => exact,
            (Some(_), Some("NotOlderThan")) | (_, None) => self.revision,
            _ => {
                return Err(Status::new(
                    422,
                    "resourceVersionMatch: Forbidden: it does not go with this resourceVersion",
                ));
            }
        };
        Ok((revision, String::new(), String::new()))
    }

    pub(super) fn refuse_future(&self, asked: Option<u64>) -> Result<(), Status> {
        let Some(asked) = asked.filter(|asked| *asked > self.revision) else { return Ok(()) };
        let message =
            format!("Timeout: Too large resource version: {asked}, current: {}", self.revision);
        let cause = Cause {
            field: String::new(),
            reason: "ResourceVersionTooLarge",
            message: "Too large resource version".into(),
        };
        Err(Status::new(504, message).because(&[cause]))
    }

    /// What `selection` covered at `revision`: the present with the changes since undone.
    fn objects_at(
        &self,
        revision: u64,
        selection: &Selection,
    ) -> Result<BTreeMap<&Key, &Value>, Status> {
        let since = self.changes_since(revision).ok_or_else(|| expired(revision))?;
        let present = self.range(&selection.resource, &selection.call.target().namespace);
        let mut objects: BTreeMap<_, _> = present.map(|(key, object)| (key, &**object)).collect();
        for change in since.rev().filter(|change| selection.covers(&change.key)) {
            match &change.before {
                Some(before) => objects.insert(&change.key, before),
                None => objects.remove(&change.key),
            };
        }
        Ok(objects)
    }
}

pub(super) fn expired(revision: u64) -> Status {
    Status::new(410, format!("too old resource version: {revision}"))
}

impl Call {
    pub(super) fn requested_version(&self) -> Result<Option<u64>, Status> {
        let version = self.target().parameter("resourceVersion").map(str::parse).transpose();
        version.map_err(|_| Status::new(400, "invalid resource version"))
    }
}
