//! What an event says, and whom it is about.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;

use crate::object::{AsObject, Kind, Object};

// The API server refuses an event that exceeds these.
const MAX_NOTE_BYTES: usize = 1024;
pub(super) const MAX_NAME_BYTES: usize = 128;

/// Something that happened to an object, for [`Recorder::record`](super::Recorder::record).
///
/// ```
/// let event = windlass::Event::warning("QuotaExceeded", "3 of 5 Pods fit").action("ScaleUp");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Event {
    pub(super) severity: &'static str,
    pub(super) reason: String,
    pub(super) action: String,
    pub(super) note: String,
    pub(super) related: Option<Subject>,
    pub(super) annotations: BTreeMap<String, String>,
}

impl Event {
    /// Routine news. `reason` is one CamelCase word for programs, and `note` a sentence for people.
    /// They are cut to 128 and 1,024 bytes.
    pub fn normal(reason: impl Into<String>, note: impl Into<String>) -> Self {
        let reason = cut(reason.into(), MAX_NAME_BYTES);
        Self {
            severity: "Normal",
            action: reason.clone(),
            reason,
            note: cut(note.into(), MAX_NOTE_BYTES),
            related: None,
            annotations: BTreeMap::new(),
        }
    }

    /// News of trouble; see [`normal`](Self::normal).
    pub fn warning(reason: impl Into<String>, note: impl Into<String>) -> Self {
        Self { severity: "Warning", ..Self::normal(reason, note) }
    }

    /// What the controller did or failed to do. Default: the reason.
    pub fn action(self, action: impl Into<String>) -> Self {
        Self { action: cut(action.into(), MAX_NAME_BYTES), ..self }
    }

    /// A second object that took part, such as the Pod that was created.
    pub fn related<K: Object>(self, object: &impl AsObject<K>) -> Self {
        Self { related: Some(Subject::of(object.as_object())), ..self }
    }

    /// Adds an annotation to the event.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }
}

/// An object, without its version: an edit to the object must not start its events afresh.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) uid: Option<String>,
}

impl Subject {
    pub(super) fn of<K: Object>(object: &K) -> Self {
        let kind = Kind::of_object(object);
        Self {
            api_version: kind.as_ref().map(Kind::api_version).unwrap_or_default(),
            kind: kind.as_ref().map(Kind::name).unwrap_or_default().to_owned(),
            namespace: object.meta().namespace.clone().filter(|namespace| !namespace.is_empty()),
            name: object.name().to_owned(),
            uid: object.meta().uid.clone(),
        }
    }

    pub(super) fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.api_version.clone()),
            kind: Some(self.kind.clone()),
            namespace: self.namespace.clone(),
            name: Some(self.name.clone()),
            uid: self.uid.clone(),
            ..ObjectReference::default()
        }
    }
}

pub(super) fn cut(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - '…'.len_utf8()));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}
