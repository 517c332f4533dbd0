//! A selector that parses prints as text that means the same, and one that does not gives a short
//! error.
#![no_main]

// The sources themselves, since the library would take many minutes to build with instrumentation.
#[expect(dead_code, reason = "only parsing, printing and matching are fuzzed")]
#[path = "../../crates/windlass/src/selector"]
mod selector {
    pub(crate) mod fields;
    pub(crate) mod labels;
    mod malformed;

    use malformed::{excerpt, malformed};
}

#[expect(dead_code, reason = "selectors need only two of the checks")]
#[path = "../../crates/windlass/src/names.rs"]
mod names;

use std::fmt::{Debug, Display};
use std::str::FromStr;

use selector::fields::FieldSelector;
use selector::labels::LabelSelector;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Stands in for the library's.
#[derive(Debug)]
pub struct Error(String);

enum ErrorKind {
    InvalidInput,
}

impl Error {
    fn new(_: ErrorKind, message: String) -> Self {
        Self(message)
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(selector) = round_trip::<LabelSelector>(text) {
        selector.matches(|key| text.get(..key.len()));
    }
    round_trip::<FieldSelector>(text);

    // A value is only ever a value.
    if let Ok(selector) = LabelSelector::equals("key", text) {
        assert_eq!(round_trip(&selector.to_string()), Some(selector));
    }
    let selector = FieldSelector::equals("field", text).unwrap();
    assert_eq!(round_trip(&selector.to_string()), Some(selector));
});

fn round_trip<S: FromStr<Err = Error> + Display + Debug + PartialEq>(text: &str) -> Option<S> {
    // Two excerpts of 200 bytes, each of which may be escaped in six.
    let selector = text.parse::<S>().inspect_err(|Error(text)| assert!(text.len() < 2600)).ok()?;
    assert_eq!(selector.to_string().parse::<S>().unwrap(), selector);
    Some(selector)
}
