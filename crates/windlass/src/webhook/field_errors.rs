//! Faults in an object's fields, worded as the API server words its own.

use std::fmt::{self, Display};

use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails, reason};
use serde::Serialize;

use super::Verdict;

/// Collects what is wrong with an object, so that the user learns of it all at once.
///
/// They reach kubectl as a 422 Invalid, with a line for each field.
///
/// ```
/// use windlass::webhook::FieldErrors;
///
/// let mut errors = FieldErrors::new();
/// errors.invalid("spec.replicas", -1, "must not be negative");
/// assert_eq!(errors.to_string(), "spec.replicas: Invalid value: -1: must not be negative");
/// assert_eq!(errors.verdict().unwrap_err().code(), 422);
/// ```
#[derive(Clone, Debug, Default)]
pub struct FieldErrors(Vec<StatusCause>);

impl FieldErrors {
    /// No errors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The field at `path`, such as `spec.ports[0].name`, has a wrong `value`.
    pub fn invalid(
        &mut self,
        path: impl Display,
        value: impl Serialize,
        why: impl Display,
    ) -> &mut Self {
        self.push("FieldValueInvalid", path, format!("Invalid value: {}: {why}", quote(value)))
    }

    /// The field must be set.
    pub fn required(&mut self, path: impl Display, why: impl Display) -> &mut Self {
        self.push("FieldValueRequired", path, format!("Required value: {why}"))
    }

    /// The field may not be set, or may not be changed.
    pub fn forbidden(&mut self, path: impl Display, why: impl Display) -> &mut Self {
        self.push("FieldValueForbidden", path, format!("Forbidden: {why}"))
    }

    /// The `value` appears twice where each must be unique.
    pub fn duplicate(&mut self, path: impl Display, value: impl Serialize) -> &mut Self {
        self.push("FieldValueDuplicate", path, format!("Duplicate value: {}", quote(value)))
    }

    /// The `value` names something that does not exist.
    pub fn not_found(&mut self, path: impl Display, value: impl Serialize) -> &mut Self {
        self.push("FieldValueNotFound", path, format!("Not found: {}", quote(value)))
    }

    /// The `value` is none of those `supported`.
    pub fn unsupported<T: Serialize>(
        &mut self,
        path: impl Display,
        value: impl Serialize,
        supported: impl IntoIterator<Item = T>,
    ) -> &mut Self {
        let supported = supported.into_iter().map(quote).collect::<Vec<_>>().join(", ");
        let message = format!("Unsupported value: {}: supported values: {supported}", quote(value));
        self.push("FieldValueNotSupported", path, message)
    }

    /// The value is longer than `limit` characters.
    pub fn too_long(&mut self, path: impl Display, limit: usize) -> &mut Self {
        self.push(
            "FieldValueTooLong",
            path,
            format!("Too long: must be no more than {limit} characters"),
        )
    }

    /// Whether nothing is wrong so far.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Allows the request if nothing is wrong, and denies it otherwise.
    pub fn verdict(&self) -> Verdict {
        if self.is_empty() { Ok(()) } else { Err(self.clone().into()) }
    }

    fn push(&mut self, reason: &str, path: impl Display, message: String) -> &mut Self {
        self.0.push(StatusCause { reason: reason.to_owned(), message, field: path.to_string() });
        self
    }

    pub(super) fn into_status(self, group: &str, kind: &str, name: &str) -> Status {
        let dot = if group.is_empty() { "" } else { "." };
        let message = format!("{kind}{dot}{group} {name:?} is invalid: {self}");
        Status::failure(&message, reason::INVALID).with_code(422).with_details(StatusDetails {
            name: name.to_owned(),
            group: group.to_owned(),
            kind: kind.to_owned(),
            uid: String::new(),
            causes: self.0,
            retry_after_seconds: 0,
        })
    }
}

fn quote(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_else(|_| "(not printable)".to_owned())
}

impl Display for FieldErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> =
            self.0.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
        match &lines[..] {
            [only] => f.write_str(only),
            several => write!(f, "[{}]", several.join(", ")),
        }
    }
}

impl std::error::Error for FieldErrors {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_errors_are_listed_with_their_paths() {
        let mut errors = FieldErrors::new();
        errors.unsupported("spec.mode", "odd", ["fast", "safe"]).too_long("spec.note", 9);
        let expected = "[spec.mode: Unsupported value: \"odd\": supported values: \"fast\", \"safe\", \
                        spec.note: Too long: must be no more than 9 characters]";
        assert_eq!(errors.to_string(), expected);
    }
}
