//! The error for a selector that does not parse.

use crate::{Error, ErrorKind};

pub(super) fn malformed(what: &str, text: &str, cause: impl std::fmt::Display) -> Error {
    let text = excerpt(text);
    Error::new(ErrorKind::InvalidInput, format!("malformed {what} selector {text:?}: {cause}"))
}

/// As much as an error quotes. A selector may come from a user's object, and be of any length.
pub(super) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
