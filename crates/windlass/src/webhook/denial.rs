//! A handler's refusal.

use std::error::Error as StdError;
use std::fmt::{self, Display};

use kube::core::Status;
use kube::core::response::reason;

use super::FieldErrors;
use crate::error::{causes, with_causes};

/// What a defaulter or validator returns: `Ok(())` lets the request through.
pub type Verdict = Result<(), Denial>;

/// Why a request is refused. Its message is shown to the user who made the request.
///
/// `?` makes one from any error:
///
/// | Error | Status |
/// |---|---|
/// | [`FieldErrors`] | 422 Invalid, with each field's path |
/// | A client's [`Error`](crate::Error) | The API server's own status, or 500 if it gave none |
/// | Any other, or a string | 403 Forbidden |
#[derive(Clone, Debug)]
pub struct Denial(Cause);

#[derive(Clone, Debug)]
enum Cause {
    Status(Box<Status>),
    Fields(FieldErrors),
}

impl Denial {
    /// A refusal with code 403.
    pub fn forbidden(message: impl Display) -> Self {
        Self::new(403, reason::FORBIDDEN, message)
    }

    /// A refusal with an HTTP status code and a Kubernetes reason, such as 409 and `Conflict`.
    pub fn new(code: u16, reason: &str, message: impl Display) -> Self {
        Self(Cause::Status(Status::failure(&message.to_string(), reason).with_code(code).boxed()))
    }

    /// The HTTP status code that the user gets.
    pub fn code(&self) -> u16 {
        match &self.0 {
            Cause::Status(status) => status.code,
            Cause::Fields(_) => 422,
        }
    }

    pub(super) fn bad_request(message: impl Display) -> Self {
        Self::new(400, reason::BAD_REQUEST, message)
    }

    pub(super) fn internal(message: impl Display) -> Self {
        Self::new(500, reason::INTERNAL_ERROR, message)
    }

    /// The status for a request about this object.
    pub(super) fn into_status(self, group: &str, kind: &str, name: &str) -> Status {
        match self.0 {
            Cause::Status(status) => *status,
            Cause::Fields(errors) => errors.into_status(group, kind, name),
        }
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Denial {
    fn from(error: E) -> Self {
        let error = error.into();
        let chain = || causes(&*error);
        if let Some(errors) = chain().find_map(|error| error.downcast_ref::<FieldErrors>()) {
            return Self(Cause::Fields(errors.clone()));
        }
        let message = with_causes(String::new(), &*error);
        let from_client = chain().find_map(|error| error.downcast_ref::<crate::Error>());
        let status = from_client.and_then(crate::Error::status);
        match status.or_else(|| chain().find_map(|error| error.downcast_ref::<Status>())) {
            Some(status) => Self(Cause::Status(status.clone().boxed())),
            None if from_client.is_some() => Self::internal(message),
            None => Self::forbidden(message),
        }
    }
}

impl Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Status(status) => f.write_str(&status.message),
            Cause::Fields(errors) => errors.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::{Error, ErrorKind};

    #[test]
    fn an_error_keeps_the_status_that_it_has() {
        let conflict = Error::from_status(Status::failure("taken", "Conflict").with_code(409));
        let wrapped = Err::<(), _>(conflict.clone()).context("look it up").unwrap_err();
        assert_eq!(Denial::from(conflict).code(), 409);
        assert_eq!(Denial::from(wrapped).code(), 409);
        assert_eq!(Denial::from(Error::new(ErrorKind::Timeout, "no reply")).code(), 500);

        let plain = Denial::from("x".parse::<u8>().context("bad size").unwrap_err());
        assert_eq!(plain.code(), 403);
        assert_eq!(plain.to_string(), "bad size: invalid digit found in string");
    }
}
