//! Choosing objects: by label, by field, by owner or by index.

mod fields;
mod labels;
mod query;

pub use fields::FieldSelector;
pub use labels::LabelSelector;
pub use query::Query;

use crate::{Error, ErrorKind};

fn malformed(what: &str, text: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("malformed {what} selector {text:.200?}: {cause}"))
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
