//! Turns what a defaulter did to its Rust value into a patch of the request's JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value};
use windlass_wire::{Error, decode_json, json_members};

use super::handler::Changes;
use crate::merge;
use crate::webhook::Denial;

/// Each level of narrowing scans its text again, so below this depth it is cheaper to parse.
const NARROWING_DEPTH: usize = 6;

/// The patch that makes to `sent` the change from `before` to `after`, which are what the
/// defaulter's type serialised to.
pub(super) fn of_change(sent: &str, before: &[u8], after: &[u8]) -> Changes {
    if before == after {
        return Ok(Vec::new());
    }
    let (before, after) = (str::from_utf8(before)?, str::from_utf8(after)?);
    let [sent, before, after] = parse_changed([sent, before, after], NARROWING_DEPTH)
        .map_err(|error| Denial::bad_request(format!("cannot patch the object: {error}")))?;
    Ok(merge::json_patch(&sent, &merge::carry_over(&sent, &before, &after)))
}

/// Parses the three texts, less the fields whose text is the same before and after. Those are
/// most of an object, and building values for them would be most of a request's cost.
fn parse_changed(texts: [&str; 3], depth: usize) -> Result<[Value; 3], Error> {
    if depth == 0 || !texts.iter().all(|text| text.starts_with('{')) {
        let [sent, before, after] = texts.map(|text| decode_json(text.as_bytes()));
        return Ok([sent?, before?, after?]);
    }
    let mut fields = BTreeMap::<Cow<'_, str>, [Option<&str>; 3]>::new();
    for (position, object) in texts.into_iter().enumerate() {
        for (name, text) in json_members(object)? {
            fields.entry(name).or_default()[position] = Some(text);
        }
    }
    let mut changed = [Map::new(), Map::new(), Map::new()];
    for (name, texts) in fields.into_iter().filter(|(_, [_, before, after])| before != after) {
        let values = parse_changed(texts.map(|text| text.unwrap_or("null")), depth - 1)?;
        for ((object, value), text) in changed.iter_mut().zip(values).zip(texts) {
            object.extend(text.map(|_| (name.to_string(), value)));
        }
    }
    Ok(changed.map(Value::Object))
}
