//! Puts a test's starting objects in place, through the same checks as any request.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::kind::{Kind, NAMESPACES};
use super::object::{Object, text};
use super::store::{Key, Store};
use crate::error::{Doing, Error, Result};
use crate::intercept::LoggedRequest;

impl Store {
    /// Creates `object`, and then sets its status and deletes it if it says so.
    pub(super) fn seed(&mut self, mut object: Value) -> Result<Value> {
        let kind = self.served(&object)?;
        if !object["metadata"].is_object() {
            return Err(Error::new("it has no metadata"));
        }
        if kind.namespaced && object.meta("namespace").is_empty() {
            object.set_meta("namespace", "default");
        }
        if kind.namespaced {
            self.seed_namespace(object.meta("namespace"))?;
        }
        // A file saved from a cluster has these.
        object.set_meta("resourceVersion", Value::Null);
        object.set_meta("managedFields", Value::Null);

        let collection = match object.meta("namespace") {
            namespace if kind.namespaced => {
                format!("namespaces/{}/{}", escape(namespace), kind.plural)
            }
            _ => kind.plural.clone(),
        };
        let mut stored = self.send(&kind, Method::POST, &collection, &object)?;
        let path = format!("{collection}/{}", escape(stored.meta("name")));
        let has_status = object["status"].as_object().is_some_and(|status| !status.is_empty());
        if has_status && kind.has_subresource("status") && !kind.is("CustomResourceDefinition") {
            let patch = json!({ "status": object["status"] });
            stored = self.send(&kind, Method::PATCH, &format!("{path}/status"), &patch)?;
        }
        if object.is_deleting() {
            if object.finalizers().is_empty() {
                return Err(Error::new(
                    "it has a deletion timestamp and no finalizer, so it would be gone",
                ));
            }
            stored = self.send(
                &kind,
                Method::DELETE,
                &path,
                &json!({ "propagationPolicy": "Background" }),
            )?;
        }
        if !self.objects.contains_key(&Key::new(
            kind.storage(),
            stored.meta("namespace"),
            stored.meta("name"),
        )) {
            return Err(Error::new(
                "it was collected as garbage: add its owner first, and refer to what `add` returns",
            ));
        }
        Ok(stored)
    }

    pub(super) fn seed_namespace(&mut self, name: &str) -> Result<()> {
        if !self.objects.contains_key(&Key::new(NAMESPACES, "", name)) {
            self.seed(
                json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } }),
            )?;
        }
        Ok(())
    }

    pub(super) fn served(&self, object: &Value) -> Result<Arc<Kind>> {
        self.kind_of(object).ok_or_else(|| {
            let (kind, version) = (text(&object["kind"]), text(&object["apiVersion"]));
            Error::new(format!(
                "kind {kind:?} of {version:?} is not served; a custom kind needs its CRD first"
            ))
        })
    }

    fn send(
        &mut self,
        kind: &Arc<Kind>,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Value> {
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("/{root}/{}/{path}?fieldManager=test", kind.api_version))
            .header("content-type", content_type)
            .body(Bytes::from(body.to_string()));
        let request = LoggedRequest::new(request.doing("build a request")?);
        self.answer_directly(kind.clone(), request).map_err(|status| Error::new(status.message))
    }
}

fn escape(segment: &str) -> String {
    utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string()
}
