//! The error of every fallible call in this crate.

mod redact;

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use kube::core::Status;

pub(crate) use self::redact::without_values;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// It prints as one line: the operation, the object and the cause. That line holds no credentials and none of an
/// object's content, so it is safe to log. `Debug` prints the same line, so `main` can return this error.
///
/// ```
/// fn worth_retrying(error: &windlass::Error) -> bool {
///     error.is_conflict() || error.is_timeout() || error.kind() == windlass::ErrorKind::Transport
/// }
/// ```
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    status: Option<Status>,
    outcome_unknown: bool,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// The broad class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The API server answered with a failure; see [`Error::status`].
    Api,
    /// The API server could not be reached, or the connection to it broke.
    Transport,
    /// A deadline passed on this side.
    Timeout,
    /// The kubeconfig, the credentials or another setting cannot be used.
    Config,
    /// An argument was refused before any request was sent.
    InvalidInput,
    /// A reply or an object does not fit its Rust type or its encoding.
    Decode,
    /// The API server does not serve this kind: its CRD may be missing.
    UnknownKind,
    /// A write was refused because this process does not hold the Lease.
    NotLeader,
    /// An edit was given up because its object was replaced, or got a new spec, since it was read.
    Superseded,
    /// Another object controls the one that was to be a child.
    AlreadyOwned,
    /// Anything else.
    Other,
}

impl Error {
    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The API server's answer, word for word.
    ///
    /// Unlike the error's own text, it may quote the values of an object that the server refused.
    pub fn status(&self) -> Option<&Status> {
        self.0.status.as_ref()
    }

    /// The HTTP status code, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// The object, or its namespace, does not exist. A missing kind is [`ErrorKind::UnknownKind`] instead.
    pub fn is_not_found(&self) -> bool {
        self.kind() == ErrorKind::Api && self.status().is_some_and(Status::is_not_found)
    }

    /// An object of this name exists already.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// The object changed since it was read, has another uid, or has a field that another manager owns.
    pub fn is_conflict(&self) -> bool {
        self.is_superseded() || self.status().is_some_and(Status::is_conflict)
    }

    /// The server knows who we are and does not allow the request.
    pub fn is_forbidden(&self) -> bool {
        self.status().is_some_and(Status::is_forbidden)
    }

    /// A create was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    /// The server did not accept our credentials.
    pub fn is_unauthorized(&self) -> bool {
        self.code() == Some(401)
    }

    /// The object failed the server's validation.
    pub fn is_invalid(&self) -> bool {
        self.status().is_some_and(Status::is_invalid)
    }

    /// A deadline passed, here or on the server. A write may still have taken effect.
    pub fn is_timeout(&self) -> bool {
        self.kind() == ErrorKind::Timeout
            || self
                .status()
                .is_some_and(|status| status.code == 504 || status.reason == "ServerTimeout")
    }

    /// The server is shedding load, or a disruption budget blocks an eviction.
    pub fn is_too_many_requests(&self) -> bool {
        self.code() == Some(429)
    }

    /// How long the server asked us to wait before trying again.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.status()?.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }

    /// The resourceVersion or continue token is older than the history that the server keeps.
    pub(crate) fn is_expired(&self) -> bool {
        self.code() == Some(410)
    }

    /// The resourceVersion is ahead of the server's.
    pub(crate) fn is_version_too_large(&self) -> bool {
        self.has_cause("ResourceVersionTooLarge")
    }

    fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }

    /// A write may have landed: it was sent, and no definite refusal came back.
    pub(crate) fn outcome_unknown(&self) -> bool {
        self.0.outcome_unknown
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Arc::new(Inner {
            kind,
            message: one_line(message),
            status: None,
            outcome_unknown: false,
            source: None,
        }))
    }

    pub(crate) fn superseded(message: impl Display) -> Self {
        Self::new(ErrorKind::Superseded, message)
    }

    pub(crate) fn is_superseded(&self) -> bool {
        self.kind() == ErrorKind::Superseded
    }

    /// Classifies a failure that the server reported, as an HTTP status or inside a watch.
    pub(crate) fn from_status(status: Status) -> Self {
        let details = status.details.as_ref();
        let names_object =
            details.is_some_and(|details| !details.name.is_empty() || !details.kind.is_empty());
        let kind = if status.code == 404 && !names_object {
            ErrorKind::UnknownKind
        } else {
            ErrorKind::Api
        };
        // Of the 5xx codes, only the 503 of a server that is starting says that the request was not looked at.
        let turned_away =
            status.code == 503 && details.is_some_and(|details| details.retry_after_seconds > 0);
        let outcome_unknown = status.code >= 500 && !turned_away;
        let message = one_line(redact::describe(&status));
        Self(Arc::new(Inner { kind, message, status: Some(status), outcome_unknown, source: None }))
    }

    /// Keeps `source`, and appends its text and that of its own sources to the message.
    pub(crate) fn with_source(self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let source: Arc<dyn StdError + Send + Sync> = source.into().into();
        self.edit(|inner| {
            inner.message = one_line(with_causes(std::mem::take(&mut inner.message), &*source));
            inner.source = Some(source);
        })
    }

    /// Puts what was being done in front of the message, as in "create Pod default/web: ...".
    pub(crate) fn context(self, doing: impl Display) -> Self {
        self.edit(|inner| inner.message = format!("{}: {}", one_line(doing), inner.message))
    }

    pub(crate) fn with_outcome_unknown(self, unknown: bool) -> Self {
        self.edit(|inner| inner.outcome_unknown = unknown)
    }

    fn edit(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

/// The error for an argument that is refused before any request is sent.
pub(crate) fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// `error`, its source, and so on.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

/// `line`, followed by each of the [`causes`] that it does not quote already.
pub(crate) fn with_causes(mut line: String, error: &(dyn StdError + 'static)) -> String {
    for cause in causes(error).map(ToString::to_string) {
        if !line.contains(&cause) {
            line.extend([if line.is_empty() { "" } else { ": " }, &cause]);
        }
    }
    line
}

/// Text from outside must not be able to start a log line of its own.
fn one_line(text: impl Display) -> String {
    text.to_string().trim().replace(char::is_control, " ")
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn error(status: Value) -> Error {
        Error::from_status(serde_json::from_value(status).unwrap())
    }

    #[test]
    fn a_missing_kind_is_not_a_missing_object() {
        let object = error(
            json!({"code": 404, "reason": "NotFound", "details": {"name": "web", "kind": "pods"}}),
        );
        assert!(object.is_not_found());
        let kind = error(json!({"code": 404, "reason": "NotFound", "details": {}}));
        assert!(!kind.is_not_found());
        assert_eq!(kind.kind(), ErrorKind::UnknownKind);
    }

    #[test]
    fn only_a_refusal_settles_the_outcome() {
        for code in [500, 502, 503, 504] {
            assert!(error(json!({"code": code})).outcome_unknown(), "{code}");
        }
        assert!(error(json!({"code": 504, "details": {"retryAfterSeconds": 1}})).outcome_unknown());
        assert!(
            !error(json!({"code": 503, "details": {"retryAfterSeconds": 5}})).outcome_unknown()
        );
        assert!(!error(json!({"code": 409})).outcome_unknown());
    }

    #[test]
    fn context_and_sources_make_one_line() {
        let cause = std::io::Error::other("no route\nto host");
        let error = Error::new(ErrorKind::Transport, "cannot connect")
            .with_source(cause)
            .context("get Pod a/b");
        assert_eq!(format!("{error:?}"), "get Pod a/b: cannot connect: no route to host");
        assert!(error.source().unwrap().is::<std::io::Error>());
        assert_eq!(error.kind(), ErrorKind::Transport);
    }
}
