//! Choosing objects: by label, by field, by owner or by index.

mod api;
mod fields;
mod labels;
mod query;

pub use fields::FieldSelector;
pub use labels::LabelSelector;
pub use query::Query;

use crate::{Error, ErrorKind};

fn malformed(what: &str, text: &str, cause: impl std::fmt::Display) -> Error {
    let text = excerpt(text);
    Error::new(ErrorKind::InvalidInput, format!("malformed {what} selector {text:?}: {cause}"))
}

/// As much as an error quotes. A selector may come from a user's object, and be of any length.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
