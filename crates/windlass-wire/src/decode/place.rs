use std::cell::RefCell;

use crate::MAX_DEPTH;
use crate::error::{Error, Result, Step};

/// Where in an object a value lies, and how the object is being read.
#[derive(Clone, Copy, Default)]
pub(super) struct Place<'de> {
    depth: u8,
    /// Whether a field that the table lacks is an error.
    pub(super) strict: bool,
    /// The path to the value that is being read. Only the rerun of a failed decode keeps one, so
    /// that a decode that succeeds pays nothing for it.
    trace: Option<&'de RefCell<Vec<Step>>>,
}

impl<'de> Place<'de> {
    pub(super) fn root(strict: bool, trace: Option<&'de RefCell<Vec<Step>>>) -> Self {
        Self { depth: 0, strict, trace }
    }

    /// The place of the parts of the object or list that lies here.
    #[inline]
    pub(super) fn inside(&self) -> Result<Self> {
        if usize::from(self.depth) == MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(Self { depth: self.depth + 1, strict: self.strict, trace: self.trace })
    }

    pub(super) fn is_traced(&self) -> bool {
        self.trace.is_some()
    }

    /// Notes which part now lies here, if any does.
    #[cold]
    pub(super) fn trace(&self, part: Option<Step>) {
        if let Some(mut path) = self.trace.map(RefCell::borrow_mut) {
            path.truncate(usize::from(self.depth).saturating_sub(1));
            path.extend(part);
        }
    }
}

#[cold]
fn too_deep() -> Error {
    Error::new(format!("nested more than {MAX_DEPTH} levels deep"))
}
