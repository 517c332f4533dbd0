//! Turns the position of a serde_json error into a field path, after the fact, so that a decode
//! that succeeds pays nothing for it.

use super::Cursor;
use crate::MAX_DEPTH;
use crate::error::{Error, Step};

/// `fails` tells whether the type already refuses a prefix of the text.
#[cold]
pub(super) fn with_path(
    error: &serde_json::Error,
    text: &str,
    fails: &dyn Fn(&str) -> bool,
) -> Error {
    let earlier_lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = earlier_lines.map(str::len).sum::<usize>() + error.column();
    let mut read = &text[..text.floor_char_boundary(offset)];
    // When a type refuses a value that it has already read, serde_json takes the next comma or
    // bracket before it notes the position, which then points at the wrong value.
    if let Some(shorter) = read.trim_ascii_end().strip_suffix([',', '}', ']'])
        && error.is_data()
        && fails(shorter)
    {
        read = shorter.trim_ascii_end();
    }

    let mut path = Vec::new();
    let mut cursor = Cursor::new(text.as_bytes());
    while path.len() < MAX_DEPTH
        && let Some(step) = descend(&mut cursor, read.len())
    {
        path.push(step);
    }
    Error::from_json(error).at(path)
}

/// Moves from an object or list to the part of it in which reading stopped, if there is one.
fn descend(cursor: &mut Cursor<'_>, stop: usize) -> Option<Step> {
    let is_object = cursor.enter(b'{');
    if !is_object && !cursor.enter(b'[') || cursor.position() > stop {
        return None;
    }
    for index in 0.. {
        let step = if is_object {
            let key = cursor.next_key().ok()?.filter(|_| cursor.member_start() < stop)?;
            Step::Key(key.text().into_owned().into())
        } else {
            cursor.next_element().ok().filter(|&more| more && cursor.position() <= stop)?;
            Step::Index(index)
        };
        let mut after = *cursor;
        if after.skip_value().is_err() || after.position() >= stop {
            return Some(step);
        }
        *cursor = after;
    }
    None
}
