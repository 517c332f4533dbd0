//! Keeps the values of an object out of errors. serde's messages quote them.

use memchr::memmem;

const EXPECTED: &str = ", expected ";

/// How serde starts to describe a value, and what is said in its place.
const FOUND: [(&str, &str); 8] = [
    ("string \"", "a string"),
    ("integer `", "an integer"),
    ("floating point `", "a fraction"),
    ("boolean `", "a boolean"),
    ("sequence,", "a list"),
    ("map,", "an object"),
    ("null,", "null"),
    ("unit value,", "null"),
];

const NAMING_ONLY_THE_TYPE: [&str; 3] =
    ["missing field `", "duplicate field `", "data did not match any variant of untagged enum"];

/// Rewords one of serde's standard messages from the parts that come from the Rust type.
///
/// It works on text because serde_json hands over nothing else. The value always stands before
/// what was expected, so the search for the latter runs from the end.
pub(super) fn without_values(message: &str) -> Option<String> {
    if NAMING_ONLY_THE_TYPE.iter().any(|start| message.starts_with(start)) {
        return Some(message.to_owned());
    }
    let found = |rest: &str| FOUND.iter().find(|(start, _)| rest.starts_with(start)).map(|f| f.1);
    let (before, expected) = message.rsplit_once(EXPECTED)?;
    if let Some(rest) = message.strip_prefix("invalid type: ") {
        Some(format!("expected {expected}, found {}", found(rest)?))
    } else if let Some(rest) = message.strip_prefix("invalid value: ") {
        Some(format!("expected {expected}, found {} that does not fit", found(rest)?))
    } else if !before.ends_with('`') || !message.ends_with('`') {
        None
    } else if message.starts_with("unknown variant `") {
        Some(format!("unknown variant, expected {expected}"))
    } else if message.starts_with("unknown field `") {
        Some(format!("unknown field, expected {expected}"))
    } else {
        None
    }
}

/// A type's own message may hold a value anywhere, so a value with serde's words in it could be
/// mistaken for the part of a message that is kept.
pub(super) fn could_imitate_serde(object: &[u8]) -> bool {
    let mut phrases = NAMING_ONLY_THE_TYPE.iter().chain([&EXPECTED]);
    phrases.any(|phrase| memmem::find(object, phrase.as_bytes()).is_some())
}
