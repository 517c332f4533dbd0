//! Deletes objects, at once or by marking them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Call};
use crate::memory::errors::details;
use crate::memory::kind::{Kind, NAMESPACES};
use crate::memory::object::{Object, items, text};
use crate::memory::store::{Key, Store};
use crate::status::Status;

pub(crate) const ORPHAN: &str = "orphan";
pub(crate) const FOREGROUND: &str = "foregroundDeletion";
pub(crate) const DEFINITION_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

const DEFAULT_POD_GRACE_SECONDS: i64 = 30;

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub(crate) enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeleteOptions {
    propagation_policy: Option<Propagation>,
    orphan_dependents: Option<bool>,
    grace_period_seconds: Option<i64>,
    preconditions: Value,
    dry_run: Value,
}

impl DeleteOptions {
    pub(crate) fn with(policy: Propagation) -> Self {
        Self { propagation_policy: Some(policy), ..Self::default() }
    }

    /// From the body, or from the query if there is none.
    fn of(call: &Call) -> Result<Self, Status> {
        let parameter = |name| call.target().parameter(name);
        Self::parse(match call.request.http().body().is_empty() {
            false => call.body()?,
            true => json!({
                "propagationPolicy": parameter("propagationPolicy"),
                "orphanDependents": parameter("orphanDependents").map(|value| value == "true"),
                "gracePeriodSeconds": parameter("gracePeriodSeconds").and_then(|it| it.parse::<i64>().ok()),
                "dryRun": parameter("dryRun").as_slice(),
            }),
        })
    }

    fn parse(options: Value) -> Result<Self, Status> {
        let options: Self = serde_json::from_value(options)
            .map_err(|error| Status::new(422, format!("DeleteOptions is invalid: {error}")))?;
        match options.orphan_dependents {
            Some(_) => {
                Err(Status::not_modelled("orphanDependents, which propagationPolicy replaces"))
            }
            None => Ok(options),
        }
    }
}

/// Whether something keeps an object that is marked for deletion.
pub(crate) fn is_held(key: &Key, object: &Value) -> bool {
    !object.finalizers().is_empty()
        || object["metadata"]["deletionGracePeriodSeconds"].as_i64() > Some(0)
        || key.resource == NAMESPACES && !items(&object["spec"]["finalizers"]).is_empty()
}

impl Store {
    pub(super) fn delete_one(&mut self, call: &Call) -> Answer {
        self.delete(&call.kind, &call.key(), &DeleteOptions::of(call)?).map(|reply| (200, reply))
    }

    pub(super) fn delete_collection(&mut self, call: &Call) -> Answer {
        if call.kind.is("Namespace") {
            return Err(Status::new(
                405,
                "the server does not allow this method on the requested resource",
            ));
        }
        let options = DeleteOptions::of(call)?;
        let (code, list) = self.list(call)?;
        for object in items(&list["items"]) {
            self.delete(
                &call.kind,
                &Key { name: object.meta("name").into(), ..call.key() },
                &options,
            )?;
        }
        Ok((code, list))
    }

    pub(super) fn evict(&mut self, call: &Call) -> Answer {
        if self.range("poddisruptionbudgets.policy", &call.target().namespace).next().is_some() {
            return Err(Status::not_modelled("eviction under a PodDisruptionBudget"));
        }
        let mut options =
            call.body()?.remove("deleteOptions").filter(Value::is_object).unwrap_or(json!({}));
        if call.is_dry_run() {
            options["dryRun"] = json!(["All"]);
        }
        self.delete(&call.kind, &call.key(), &DeleteOptions::parse(options)?)?;
        Ok((
            201,
            json!({ "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201 }),
        ))
    }

    pub(crate) fn delete(
        &mut self,
        kind: &Kind,
        key: &Key,
        options: &DeleteOptions,
    ) -> Result<Value, Status> {
        let old =
            kind.view(self.objects.get(key).ok_or_else(|| Status::not_found(kind, &key.name))?)?;
        for (field, label) in [("uid", "UID"), ("resourceVersion", "ResourceVersion")] {
            if let Some(wanted) =
                options.preconditions[field].as_str().filter(|it| *it != old.meta(field))
            {
                return Err(Status::precondition(kind, &key.name, label, wanted, old.meta(field)));
            }
        }
        if kind.is("Namespace") && matches!(&*key.name, "default" | "kube-system" | "kube-public") {
            return Err(Status::forbidden(kind, &key.name, "this namespace may not be deleted"));
        }
        let mut marked = self.marked(kind, &old, options);
        let (is_held, is_real) = (is_held(key, &marked), items(&options.dry_run).is_empty());
        // A Pod is always marked first, so that its kubelet sees it go.
        if is_real && marked != old && (is_held || kind.is("Pod")) {
            marked = self.put(key, marked);
        }
        if is_held {
            return Ok(marked);
        }
        let mut last = if kind.is("Pod") { marked } else { old };
        if is_real {
            self.remove(key);
            last.set_meta("resourceVersion", self.revision.to_string());
        }
        if kind.returns_deleted_object() {
            return Ok(last);
        }
        let mut details = details(kind, &key.name);
        details["uid"] = json!(last.meta("uid"));
        Ok(
            json!({ "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details }),
        )
    }

    /// `old` with a deletion timestamp, a grace period, and the finalizers that `options` ask for.
    fn marked(&self, kind: &Kind, old: &Value, options: &DeleteOptions) -> Value {
        let mut marked = old.clone();
        let so_far = old["metadata"]["deletionGracePeriodSeconds"].as_i64();
        let grace = match so_far {
            Some(so_far) => {
                options.grace_period_seconds.map_or(so_far, |asked| asked.clamp(0, so_far))
            }
            None => grace_period(kind, old, options.grace_period_seconds),
        };
        if so_far == Some(grace) && grace > 0 {
            return marked;
        }
        let orphans = kind.is("Job ReplicationController") && !old.has_finalizer(FOREGROUND);
        if let Some(policy) = options.propagation_policy.or(orphans.then_some(Propagation::Orphan))
        {
            marked.toggle_finalizer(ORPHAN, policy == Propagation::Orphan);
            marked.toggle_finalizer(FOREGROUND, policy == Propagation::Foreground);
        }
        if so_far != Some(grace) {
            marked.set_meta("deletionTimestamp", self.timestamp(grace));
            marked.set_meta("deletionGracePeriodSeconds", grace);
        }
        if !old.is_deleting() {
            marked.set_meta("generation", old["metadata"]["generation"].as_i64().map(|it| it + 1));
            if kind.is("Namespace") {
                marked["status"]["phase"] = json!("Terminating");
            } else if kind.is("CustomResourceDefinition") {
                marked.toggle_finalizer(DEFINITION_CLEANUP, true);
            }
        }
        marked
    }
}

/// Only a Pod that may be running somewhere gets time to stop.
fn grace_period(kind: &Kind, object: &Value, asked: Option<i64>) -> i64 {
    let has_ended = matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
    if !kind.is("Pod") || has_ended || text(&object["spec"]["nodeName"]).is_empty() {
        return 0;
    }
    let own = object["spec"]["terminationGracePeriodSeconds"].as_i64();
    let seconds = asked.or(own).unwrap_or(DEFAULT_POD_GRACE_SECONDS);
    if seconds < 0 { 1 } else { seconds }
}
