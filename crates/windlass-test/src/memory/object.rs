//! Reads and edits objects held as JSON.

use serde_json::Value;

/// The string, or an empty one for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) trait Object {
    /// The value at a path such as `spec.replicas`, or null.
    fn at(&self, path: &str) -> &Value;
    /// A string in the metadata.
    fn meta(&self, field: &str) -> &str;
    fn is_deleting(&self) -> bool;
    fn finalizers(&self) -> &[Value];
    fn owners(&self) -> &[Value];
    fn remove(&mut self, field: &str) -> Option<Value>;
    /// Sets a field, or removes it for null or an empty list.
    fn set(&mut self, field: &str, value: impl Into<Value>);
    fn set_meta(&mut self, field: &str, value: impl Into<Value>);

    fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == name)
    }

    fn toggle_finalizer(&mut self, name: &str, present: bool) {
        if self.has_finalizer(name) != present {
            let others = self.finalizers().iter().filter(|it| *it != name).cloned();
            let finalizers: Vec<_> = others.chain(present.then(|| name.into())).collect();
            self.set_meta("finalizers", finalizers);
        }
    }
}

impl Object for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, name| &value[name])
    }

    fn meta(&self, field: &str) -> &str {
        text(&self["metadata"][field])
    }

    fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }

    fn finalizers(&self) -> &[Value] {
        items(&self["metadata"]["finalizers"])
    }

    fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    fn remove(&mut self, field: &str) -> Option<Value> {
        self.as_object_mut()?.remove(field)
    }

    fn set(&mut self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        if value.is_null() || value.as_array().is_some_and(Vec::is_empty) {
            self.remove(field);
        } else if let Some(fields) = self.as_object_mut() {
            fields.insert(field.to_owned(), value);
        }
    }

    fn set_meta(&mut self, field: &str, value: impl Into<Value>) {
        if let Some(metadata) = self.get_mut("metadata") {
            metadata.set(field, value);
        }
    }
}
