//! Finds the parts of JSON text without parsing them. Whole objects are left to serde_json.

mod cursor;
mod locate;
mod skip;
mod string;

use std::borrow::Cow;

pub(crate) use cursor::Cursor;
use serde::de::DeserializeOwned;
pub(crate) use skip::{ValueEnd, is_space};
pub(crate) use string::Quoted;

use crate::error::{Error, Result};

/// Decodes JSON text. An error names the field at fault, but not its value.
pub fn decode<T: DeserializeOwned>(object: &[u8]) -> Result<T> {
    // Checked once here, where `from_slice` would check each string on its own.
    let text = utf8(object)?;
    let fails = |prefix: &str| serde_json::from_str::<T>(prefix).is_err_and(|e| e.is_data());
    serde_json::from_str(text).map_err(|error| locate::with_path(&error, text, &fails))
}

/// The name and the text of each member of a JSON object. The texts are not validated.
pub fn members(object: &[u8]) -> Result<Vec<(Cow<'_, str>, &[u8])>> {
    let mut cursor = Cursor::new(object);
    if !cursor.enter(b'{') {
        return Err(malformed());
    }
    let mut members = Vec::new();
    while let Some(key) = cursor.next_key()? {
        members.push((key.text(), cursor.skip_value()?));
    }
    Ok(members)
}

/// A copy of an object with nothing but its `apiVersion`, `kind` and `metadata`.
pub(crate) fn only_metadata(object: &[u8]) -> Result<Vec<u8>> {
    let mut cursor = Cursor::new(object);
    if !cursor.enter(b'{') {
        return Err(malformed());
    }
    let mut members = Vec::new();
    while members.len() < 3
        && let Some(key) = cursor.next_key()?
    {
        cursor.skip_value()?;
        if matches!(&*key.text(), "apiVersion" | "kind" | "metadata") {
            members.push(&object[cursor.member_start()..cursor.position()]);
        }
    }
    Ok([b"{", &members.join(&b',')[..], b"}"].concat())
}

pub(crate) fn utf8(json: &[u8]) -> Result<&str> {
    str::from_utf8(json).map_err(|_| Error::new("invalid JSON: the text is not UTF-8"))
}

#[cold]
pub(crate) fn malformed() -> Error {
    Error::new("the JSON is truncated or malformed")
}
