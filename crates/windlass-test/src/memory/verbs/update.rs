//! Replaces objects. Patches and the scale subresource end here too.

use serde_json::{Value, json};

use super::{Answer, Call, is_held};
use crate::memory::errors::Cause;
use crate::memory::fields;
use crate::memory::kind::Kind;
use crate::memory::object::Object;
use crate::memory::store::Store;
use crate::memory::validate::validate;
use crate::status::Status;

impl Store {
    pub(super) fn put_object(&mut self, call: &Call) -> Answer {
        let mut new = call.decode(call.body()?)?;
        let (kind, target) = (&call.kind, call.target());
        let old = self.find(call)?;
        let (uid, stored_uid) = (new.meta("uid"), old.as_ref().map_or("", |old| old.meta("uid")));
        let may_create = kind.creates_on_update() && target.subresource.is_empty();
        if !uid.is_empty() && uid != stored_uid && (old.is_some() || may_create) {
            return Err(Status::precondition(kind, &target.name, "UID", uid, stored_uid));
        }
        match old {
            Some(old) => {
                self.writer(call).record_update(Some(&old), &mut new);
                self.replace(call, &old, new)
            }
            None if may_create => {
                self.writer(call).record_update(None, &mut new);
                self.create(call, new)
            }
            None => Err(Status::not_found(kind, &target.name)),
        }
    }

    /// Puts a decoded object, whose field ownership is recorded, in the place of `old`.
    pub(super) fn replace(&mut self, call: &Call, old: &Value, new: Value) -> Answer {
        let (kind, key) = (&call.kind, call.key());
        match new.meta("resourceVersion") {
            "" | "0" if kind.demands_version_on_update() => {
                let cause = Cause::invalid(
                    "metadata.resourceVersion",
                    &json!(0),
                    "must be specified for an update",
                );
                return Err(Status::invalid(kind, &key.name, &[cause]));
            }
            "" | "0" => {}
            version if version == old.meta("resourceVersion") => {}
            _ => {
                let why = "the object has been modified; please apply your changes to the latest version and try again";
                return Err(Status::conflict(kind, &key.name, why));
            }
        }
        let on_status = call.target().subresource == "status";
        let mut new = if on_status {
            with_status_of(kind, old, new)
        } else {
            without_status_changes(kind, old, new)
        };
        for field in ["uid", "deletionGracePeriodSeconds"] {
            if new["metadata"][field].is_null() {
                new.set_meta(field, old["metadata"][field].clone());
            }
        }
        let kept = ["resourceVersion", "generation", "creationTimestamp"];
        for field in kept.into_iter().chain(old.is_deleting().then_some("deletionTimestamp")) {
            new.set_meta(field, old["metadata"][field].clone());
        }
        if kind.counts_generations() && !on_status && intent(kind, old) != intent(kind, &new) {
            new.set_meta("generation", old["metadata"]["generation"].as_i64().unwrap_or(0) + 1);
        }
        validate(kind, Some(old), &new)?;

        if fields::is_unchanged(old, &new) {
            return Ok((200, old.clone()));
        }
        if call.is_dry_run() {
            return Ok((200, new));
        }
        if new.is_deleting() && !is_held(&key, &new) {
            // The reply keeps the old version, and watchers never see the last finalizer go.
            self.remove(&key);
            return Ok((200, new));
        }
        Ok((200, self.put(&key, new)))
    }
}

fn without_status_changes(kind: &Kind, old: &Value, mut new: Value) -> Value {
    if kind.has_subresource("status") {
        new.set("status", old["status"].clone());
    }
    if kind.is("Namespace") {
        new.set("spec", old["spec"].clone());
    }
    new
}

/// Built-in kinds let most metadata change along with the status. Custom kinds let none.
fn with_status_of(kind: &Kind, old: &Value, mut new: Value) -> Value {
    let mut result = old.clone();
    result.set("status", new["status"].take());
    result.set_meta("managedFields", new["metadata"]["managedFields"].take());
    if !kind.is_custom {
        for field in ["uid", "labels", "annotations", "finalizers", "ownerReferences"] {
            if Some(field) != kind.metadata_fixed_under_status() {
                result.set_meta(field, new["metadata"][field].take());
            }
        }
    }
    result
}

/// The part of an object whose every change is a new generation.
fn intent(kind: &Kind, object: &Value) -> Value {
    let mut intent = object.clone();
    // A Deployment's annotations are copied to its ReplicaSets.
    let annotations = kind.is("Deployment").then(|| object["metadata"]["annotations"].clone());
    intent.set("metadata", annotations);
    if kind.has_subresource("status") {
        intent.remove("status");
    }
    intent
}
