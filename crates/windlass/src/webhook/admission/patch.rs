//! Turns what a defaulter did to its Rust value into a patch of the request's JSON.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Map, Value};
use smol_str::SmolStr;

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
fn parse_changed(texts: [&str; 3], depth: usize) -> serde_json::Result<[Value; 3]> {
    if depth == 0 || !texts.iter().all(|text| text.starts_with('{')) {
        let [sent, before, after] = texts.map(serde_json::from_str);
        return Ok([sent?, before?, after?]);
    }
    let [sent, before, after] = texts.map(serde_json::from_str::<BTreeMap<SmolStr, &RawValue>>);
    let objects = [sent?, before?, after?];
    let [_, before, after] = &objects;

    let mut changed = [Map::new(), Map::new(), Map::new()];
    for name in after.keys().chain(before.keys().filter(|name| !after.contains_key(*name))) {
        let texts = objects.each_ref().map(|fields| fields.get(name).map(|value| value.get()));
        if texts[1] == texts[2] {
            continue;
        }
        let values = parse_changed(texts.map(|text| text.unwrap_or("null")), depth - 1)?;
        for ((fields, value), text) in changed.iter_mut().zip(values).zip(texts) {
            fields.extend(text.map(|_| (name.to_string(), value)));
        }
    }
    Ok(changed.map(Value::Object))
}
