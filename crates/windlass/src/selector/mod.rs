//! Choosing objects: by label, by field, by owner or by index.

mod api;
mod fields;
mod labels;
mod malformed;
mod query;

pub use fields::FieldSelector;
pub use labels::LabelSelector;
pub use query::Query;

use self::malformed::{excerpt, malformed};
use crate::Error;

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
