//! How a reconcile can end.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use super::Priority;
use crate::Error;
use crate::error::{causes, with_causes};

/// What a reconciler returns.
///
/// | Outcome | What happens next |
/// |---|---|
/// | [`Action::done`] | Nothing, until the next trigger |
/// | [`Action::requeue_after`] | Another run after the delay, or at the next trigger |
/// | [`Action::requeue`] | Another run after the key's backoff |
/// | an error, or a panic | It is logged and counted; another run after the key's backoff |
/// | [`ReconcileError::retry_after`] | The same, after the given delay |
/// | [`ReconcileError::terminal`] | It is logged and counted; nothing until the next trigger |
pub type Outcome = Result<Action, ReconcileError>;

/// What to do after a reconcile that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action {
    pub(super) next: Next,
    pub(super) priority: Priority,
}

/// When a key runs again if nothing triggers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Never,
    After(Duration),
    Backoff,
}

impl Action {
    /// Runs again only when something changes.
    pub const fn done() -> Self {
        Self { next: Next::Never, priority: Priority::NORMAL }
    }

    /// Runs again after `delay`, or sooner if something changes.
    pub const fn requeue_after(delay: Duration) -> Self {
        Self { next: Next::After(delay), ..Self::done() }
    }

    /// Runs again after the key's backoff, which grows as after an error.
    pub const fn requeue() -> Self {
        Self { next: Next::Backoff, ..Self::done() }
    }

    /// Sets the priority of the run that this action asks for.
    pub const fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    pub(super) fn is_done(self) -> bool {
        self.next == Next::Never
    }
}

/// Why a reconcile failed. `?` makes one from any error, from `anyhow::Error` and from a string.
pub struct ReconcileError {
    cause: Box<dyn StdError + Send + Sync>,
    pub(super) next: Next,
}

impl ReconcileError {
    /// A failure that trying again will not cure, such as an invalid spec.
    pub fn terminal(cause: impl Into<Self>) -> Self {
        Self { next: Next::Never, ..cause.into() }
    }

    /// A failure to try again after `delay`, in place of the key's backoff.
    pub fn retry_after(delay: Duration, cause: impl Into<Self>) -> Self {
        Self { next: Next::After(delay), ..cause.into() }
    }

    /// Whether the key waits for its next trigger.
    pub fn is_terminal(&self) -> bool {
        self.next == Next::Never
    }

    /// The error that this one was made from.
    pub fn cause(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.cause
    }

    /// Whether the reconcile only worked on a state that has since been replaced.
    pub(super) fn is_superseded(&self) -> bool {
        causes(&*self.cause).any(|cause| cause.downcast_ref().is_some_and(Error::is_superseded))
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for ReconcileError {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), next: Next::Backoff }
    }
}

/// Prints the whole chain of causes, each once.
impl fmt::Display for ReconcileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_causes(String::new(), &*self.cause))
    }
}

impl fmt::Debug for ReconcileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Says how a failure is to be retried, at the point where it arises.
///
/// ```
/// use windlass::prelude::*;
///
/// fn reconcile(port: &str) -> Outcome {
///     let port: u16 = port.parse().or_terminal()?;
///     Ok(Action::done())
/// }
/// assert!(reconcile("eighty").unwrap_err().is_terminal());
/// ```
pub trait OrRetry<T> {
    /// Makes an error [terminal](ReconcileError::terminal).
    fn or_terminal(self) -> Result<T, ReconcileError>;

    /// Gives an error [its own delay](ReconcileError::retry_after).
    fn or_retry_after(self, delay: Duration) -> Result<T, ReconcileError>;
}

impl<T, E: Into<ReconcileError>> OrRetry<T> for Result<T, E> {
    fn or_terminal(self) -> Result<T, ReconcileError> {
        self.map_err(ReconcileError::terminal)
    }

    fn or_retry_after(self, delay: Duration) -> Result<T, ReconcileError> {
        self.map_err(|cause| ReconcileError::retry_after(delay, cause))
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn an_anyhow_error_prints_with_its_causes() {
        let failure = "x".parse::<u8>().context("read the port").unwrap_err();
        let error = ReconcileError::from(failure);
        assert_eq!(error.to_string(), "read the port: invalid digit found in string");
    }
}
