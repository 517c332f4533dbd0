//! The four kinds of patch.

use serde_json::Value;

use super::{Answer, Call};
use crate::memory::object::{Object, text};
use crate::memory::schema::Schema;
use crate::memory::store::Store;
use crate::memory::strategic;
use crate::status::Status;

const APPLY: &str = "application/apply-patch+yaml";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const MERGE: &str = "application/merge-patch+json";
const JSON: &str = "application/json-patch+json";

impl Store {
    pub(super) fn patch(&mut self, call: &Call) -> Answer {
        if call.is_apply()? {
            return self.apply(call, &call.body()?);
        }
        let old = self.existing(call)?;
        let mut new = call.decode(call.patched(call.kind.schema(), old.clone())?)?;
        self.writer(call).record_update(Some(&old), &mut new);
        self.replace(call, &old, new)
    }

    pub(super) fn apply(&mut self, call: &Call, applied: &Value) -> Answer {
        let (kind, target) = (&call.kind, call.target());
        let old = if target.subresource.is_empty() {
            self.find(call)?
        } else {
            Some(self.existing(call)?)
        };
        if applied["apiVersion"] != *kind.api_version || applied["kind"] != *kind.kind {
            let (version, sent) = (text(&applied["apiVersion"]), text(&applied["kind"]));
            return Err(Status::new(400, format!("invalid object type: {version}, Kind={sent}")));
        }
        if !applied["metadata"]["managedFields"].is_null() {
            return Err(Status::new(400, "metadata.managedFields must be nil"));
        }
        let found = kind.schema().normalize(&mut applied.clone());
        let unknown =
            found.unknown.first().map(|field| format!(".{field}: field not declared in schema"));
        if let Some(why) =
            unknown.or(found.undecodable.first().map(|field| format!(".{field}: wrong type")))
        {
            let status = Status::new(500, format!("failed to create typed patch object: {why}"));
            return Err(Status { reason: "", ..status });
        }
        let merged = self.writer(call).apply(old.as_ref(), applied, target.flag("force"))?;
        let new = call.decode(merged)?;
        match old {
            Some(old) => self.replace(call, &old, new),
            None if new.meta("uid").is_empty() => self.create(call, new),
            None => {
                let uid = new.meta("uid");
                let why = format!(
                    "uid mismatch: the provided object specified UID {uid}, and no existing object was found"
                );
                Err(Status::conflict(kind, &target.name, why))
            }
        }
    }
}

impl Call {
    /// Whether this patch is an apply, if its type and options are acceptable at all.
    pub(super) fn is_apply(&self) -> Result<bool, Status> {
        let has = |option| self.target().parameter(option).is_some();
        let invalid = |why| {
            Err(Status::new(422, format!(r#"PatchOptions.meta.k8s.io "" is invalid: {why}"#)))
        };
        match self.content_type() {
            APPLY if has("fieldManager") => Ok(true),
            APPLY => invalid("fieldManager: Required value: is required for apply patch"),
            other
                if !matches!(other, MERGE | JSON)
                    && (other != STRATEGIC || self.kind.is_custom) =>
            {
                Err(Status::new(
                    415,
                    format!("the body of the request was in an unknown format: {other}"),
                ))
            }
            _ if has("force") => {
                invalid("force: Forbidden: may not be specified for non-apply patch")
            }
            _ => Ok(false),
        }
    }

    /// `object` with this request's JSON, merge or strategic patch.
    pub(super) fn patched(&self, schema: Schema<'_>, mut object: Value) -> Result<Value, Status> {
        let patch = self.body()?;
        match self.content_type() {
            JSON => {
                let steps: json_patch::Patch = serde_json::from_value(patch)
                    .map_err(|error| Status::new(400, format!("error decoding patch: {error}")))?;
                json_patch::patch(&mut object, &steps)
                    .map_err(|error| Status::new(422, error.to_string()))?;
            }
            _ if !patch.is_object() => {
                return Err(Status::new(400, "error decoding patch: not an object"));
            }
            STRATEGIC => strategic::patch(schema, &mut object, &patch)?,
            _ => json_patch::merge(&mut object, &patch),
        }
        Ok(object)
    }
}
