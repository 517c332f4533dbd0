//! JSON strings. serde_json would do, but it allocates for each one that has an escape, and an
//! annotation often holds a whole JSON document.

use std::borrow::Cow;

use memchr::memchr;

use crate::protobuf;

/// What stands between the quotes of a string.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quoted<'a>(&'a [u8]);

impl<'a> Quoted<'a> {
    pub(super) fn new(content: &'a [u8]) -> Self {
        Self(content)
    }

    /// The string, which is borrowed unless it has an escape.
    #[inline]
    pub(crate) fn text(self) -> Cow<'a, str> {
        if !self.0.contains(&b'\\') {
            return protobuf::text(self.0);
        }
        protobuf::text(self.bytes(&mut Vec::new())).into_owned().into()
    }

    /// The bytes of the string, which are put in `scratch` if it has an escape.
    #[inline]
    pub(crate) fn bytes<'s>(self, scratch: &'s mut Vec<u8>) -> &'s [u8]
    where
        'a: 's,
    {
        if !self.0.contains(&b'\\') {
            return self.0;
        }
        scratch.clear();
        let mut rest = self.0;
        while let Some(plain) = memchr(b'\\', rest) {
            scratch.extend_from_slice(&rest[..plain]);
            let (character, after) = escape(&rest[plain + 1..]);
            scratch.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            rest = after;
        }
        scratch.extend_from_slice(rest);
        scratch
    }
}

/// Splits off what follows a backslash. Like Go, it reads half a surrogate pair as U+FFFD.
fn escape(text: &[u8]) -> (char, &[u8]) {
    let (character, length) = match text.first() {
        Some(&plain @ (b'"' | b'\\' | b'/')) => (Some(plain.into()), 1),
        Some(b'n') => (Some('\n'), 1),
        Some(b't') => (Some('\t'), 1),
        Some(b'r') => (Some('\r'), 1),
        Some(b'b') => (Some('\u{8}'), 1),
        Some(b'f') => (Some('\u{c}'), 1),
        _ => match code_unit(text) {
            Some(first) => {
                let second = text[5..].strip_prefix(b"\\").and_then(code_unit);
                let units = std::iter::once(first).chain(second);
                let character = char::decode_utf16(units).next().and_then(Result::ok);
                (character, if character.is_some_and(|c| c.len_utf16() == 2) { 11 } else { 5 })
            }
            None => (None, 0),
        },
    };
    (character.unwrap_or(char::REPLACEMENT_CHARACTER), &text[length..])
}

/// Reads `uXXXX`.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
