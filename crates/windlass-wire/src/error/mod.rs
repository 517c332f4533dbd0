mod redact;

use std::borrow::Cow;
use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why bytes could not be read.
///
/// It gives the path of the field and what was expected there, as in
/// `spec.ports[0].port: expected i32, found a string`. It never holds a value from the object, so
/// it is safe to log even for a Secret.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    cause: Cause,
    path: Vec<Step>,
}

#[derive(Clone)]
pub(crate) enum Cause {
    Described(Cow<'static, str>),
    /// One of serde's messages, without the value.
    Reworded(String),
    /// A type's own code refused the value, in words that may quote it and are therefore dropped.
    Refused,
    /// The message has a field that the table lacks.
    UnknownField,
}

/// One step from a value to a part of it.
#[derive(Clone)]
pub(crate) enum Step {
    Key(Cow<'static, str>),
    Index(usize),
}

impl Error {
    #[cold]
    pub(crate) fn new(description: impl Into<Cow<'static, str>>) -> Self {
        Cause::Described(description.into()).into()
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0.cause
    }

    pub(crate) fn path(&self) -> &[Step] {
        &self.0.path
    }

    pub(crate) fn at(mut self, path: Vec<Step>) -> Self {
        self.0.path = path;
        self
    }

    /// Drops a message that a value of `object` could have passed off as one of serde's.
    pub(crate) fn distrusting(mut self, object: &[u8]) -> Self {
        if matches!(self.cause(), Cause::Reworded(_)) && redact::could_imitate_serde(object) {
            self.0.cause = Cause::Refused;
        }
        self
    }

    /// Keeps the message of a syntax error, which has a position but no content.
    #[cold]
    pub(crate) fn from_json(error: &serde_json::Error) -> Self {
        let message = error.to_string();
        if !error.is_data() {
            return Self::new(format!("invalid JSON: {message}"));
        }
        let position = format!(" at line {} column {}", error.line(), error.column());
        serde::de::Error::custom(message.strip_suffix(&position).unwrap_or(&message))
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Box::new(Details { cause, path: Vec::new() }))
    }
}

impl serde::de::Error for Error {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        redact::without_values(&message.to_string()).map_or(Cause::Refused, Cause::Reworded).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// The longest key that the API allows in a label: a DNS name, a slash and a name.
        const KEY_CHARS: usize = 253 + 1 + 63;

        for (position, step) in self.path().iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) => {
                    let dot = if position == 0 { "" } else { "." };
                    let key: String = key.chars().take(KEY_CHARS).collect();
                    write!(f, "{dot}{}", key.escape_debug())?;
                }
            }
        }
        if !self.path().is_empty() {
            f.write_str(": ")?;
        }
        f.write_str(match self.cause() {
            Cause::Described(description) => description,
            Cause::Reworded(message) => message,
            Cause::Refused => "the Rust type refuses the value",
            Cause::UnknownField => "a protobuf field is newer than this library",
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
