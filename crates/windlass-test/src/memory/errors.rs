//! The API server's refusals, in its own words.

use std::fmt::Display;

use serde_json::{Value, json};

use super::kind::Kind;
use crate::status::Status;

/// One reason why an object is invalid.
pub(super) struct Cause {
    pub(super) field: String,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl Cause {
    pub(super) fn invalid(field: impl Display, value: &Value, why: impl Display) -> Self {
        let message = format!("Invalid value: {value}: {why}");
        Self { field: field.to_string(), reason: "FieldValueInvalid", message }
    }

    pub(super) fn required(field: impl Display) -> Self {
        Self {
            field: field.to_string(),
            reason: "FieldValueRequired",
            message: "Required value".into(),
        }
    }

    pub(super) fn forbidden(field: impl Display, why: impl Display) -> Self {
        Self {
            field: field.to_string(),
            reason: "FieldValueForbidden",
            message: format!("Forbidden: {why}"),
        }
    }
}

impl Status {
    /// A 400, since clients neither retry that nor wonder whether it took effect.
    pub(super) fn not_modelled(what: impl Display) -> Self {
        Self::new(
            400,
            format!("the in-memory API server does not model {what}; test this on a ControlPlane"),
        )
    }

    pub(super) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(404, format!("{} {name:?} not found", kind.resource())).about(kind, name)
    }

    pub(super) fn already_exists(kind: &Kind, name: &str) -> Self {
        let status = Self::new(409, format!("{} {name:?} already exists", kind.resource()));
        Self { reason: "AlreadyExists", ..status.about(kind, name) }
    }

    pub(super) fn conflict(kind: &Kind, name: &str, why: impl Display) -> Self {
        let message =
            format!("Operation cannot be fulfilled on {} {name:?}: {why}", kind.resource());
        Self::new(409, message).about(kind, name)
    }

    /// The uid or resourceVersion that a request named is not the stored one.
    pub(super) fn precondition(
        kind: &Kind,
        name: &str,
        field: &str,
        wanted: &str,
        found: &str,
    ) -> Self {
        let why = format!(
            "Precondition failed: {field} in precondition: {wanted}, {field} in object meta: {found}"
        );
        Self::conflict(kind, name, why)
    }

    pub(super) fn forbidden(kind: &Kind, name: &str, why: impl Display) -> Self {
        Self::new(403, format!("{} {name:?} is forbidden: {why}", kind.resource()))
            .about(kind, name)
    }

    pub(super) fn invalid(kind: &Kind, name: &str, causes: &[Cause]) -> Self {
        let each: Vec<_> =
            causes.iter().map(|it| format!("{}: {}", it.field, it.message)).collect();
        let message =
            format!("{} {name:?} is invalid: {}", kind.qualify(&kind.kind), each.join(", "));
        let mut status = Self::new(422, message).about(kind, name).because(causes);
        status.details["kind"] = json!(kind.kind);
        status
    }

    pub(super) fn because(mut self, causes: &[Cause]) -> Self {
        let json =
            |it: &Cause| json!({ "reason": it.reason, "message": it.message, "field": it.field });
        self.details["causes"] = causes.iter().map(json).collect();
        self
    }

    fn about(self, kind: &Kind, name: &str) -> Self {
        Self { details: details(kind, name), ..self }
    }
}

pub(super) fn details(kind: &Kind, name: &str) -> Value {
    let mut details = json!({ "name": name, "kind": kind.plural });
    if !kind.group().is_empty() {
        details["group"] = json!(kind.group());
    }
    details
}
