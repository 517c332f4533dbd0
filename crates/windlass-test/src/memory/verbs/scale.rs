//! The scale subresource: a view of a few fields of another object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};

use super::{Answer, Call};
use crate::intercept::Verb;
use crate::memory::errors::Cause;
use crate::memory::fields;
use crate::memory::kind::ScalePaths;
use crate::memory::object::Object;
use crate::memory::schema::Schema;
use crate::memory::store::Store;
use crate::status::Status;

impl Store {
    pub(super) fn scale(&mut self, call: &Call) -> Answer {
        let (kind, name) = (&call.kind, &call.target().name);
        let paths = kind.scale.as_ref().ok_or_else(|| Status::not_found(kind, name))?;
        let is_apply = call.target().verb == Verb::Patch && call.is_apply()?;
        let old = self.existing(call)?;
        let mut scale = view(call, paths, &old);
        scale = match call.target().verb {
            Verb::Get if kind.is_custom && old.pointer(&paths.spec).is_none() => {
                return Err(Status::new(
                    500,
                    format!("the spec replicas field {:?} does not exist", paths.spec),
                ));
            }
            Verb::Get => return Ok((200, scale)),
            Verb::Patch if !is_apply => call.patched(Schema::ANY, scale)?,
            _ => call.body()?,
        };
        let replicas = scale.pointer("/spec/replicas").unwrap_or(&json!(0)).clone();
        if !replicas.is_u64() {
            let cause =
                Cause::invalid("spec.replicas", &replicas, "must be greater than or equal to 0");
            return Err(Status::invalid(kind, name, &[cause]));
        }

        let mut change = paths
            .spec
            .rsplit('/')
            .filter(|it| !it.is_empty())
            .fold(replicas, |inner, name| json!({ name: inner }));
        let mut header = json!({ "apiVersion": kind.api_version, "kind": kind.kind, "metadata": { "name": name } });
        for field in ["resourceVersion", "uid"] {
            header.set_meta(field, Some(scale.meta(field)).filter(|value| !value.is_empty()));
        }
        json_patch::merge(&mut change, &header);
        let (code, new) = if is_apply {
            self.apply(call, &change)?
        } else {
            let mut new = old.clone();
            json_patch::merge(&mut new, &change);
            // The real server shows a Scale only this field's owners, and tracks none if it has none.
            if fields::is_owned(&old, &paths.spec) {
                self.writer(call).record_update(Some(&old), &mut new);
            }
            self.replace(call, &old, new)?
        };
        Ok((code, view(call, paths, &new)))
    }
}

fn view(call: &Call, paths: &ScalePaths, object: &Value) -> Value {
    let count = |path: &str| object.pointer(path).and_then(Value::as_i64);
    let mut scale = json!({
        "kind": "Scale",
        "apiVersion": "autoscaling/v1",
        "metadata": {},
        "spec": {},
        "status": { "replicas": count(&paths.status).unwrap_or(0) },
    });
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale.set_meta(field, object["metadata"][field].clone());
    }
    let wanted = count(&paths.spec).unwrap_or(if call.kind.is_custom { 0 } else { 1 });
    scale["spec"].set("replicas", Some(wanted).filter(|count| *count != 0));
    let selector = object.pointer(&paths.selector).filter(|_| !paths.selector.is_empty());
    scale["status"].set("selector", selector.and_then(|selector| selector_text(call, selector)));
    scale
}

fn selector_text(call: &Call, selector: &Value) -> Option<String> {
    let selector = match selector {
        Value::String(text) => return Some(text.clone()),
        labels if call.kind.is("ReplicationController") => json!({ "matchLabels": labels }),
        selector => selector.clone(),
    };
    let selector: LabelSelector = serde_json::from_value(selector).ok()?;
    Some(Selector::try_from(selector).ok()?.to_string())
}
