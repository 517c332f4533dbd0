//! Parsing only what a change touched. The rest is most of an object, and would be most of the cost.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value};
use windlass_wire::{Error, decode_json, json_members};

/// Each level scans its text again, so below this depth it is cheaper to parse.
const DEPTH: usize = 6;

/// Parses the texts of the arguments of [`carry_over`](super::carry_over), less the fields whose
/// text is the same before and after.
pub(crate) fn parse_changed(texts: [&[u8]; 3]) -> Result<[Value; 3], Error> {
    narrow(texts, DEPTH)
}

fn narrow(texts: [&[u8]; 3], depth: usize) -> Result<[Value; 3], Error> {
    if depth == 0 || !texts.iter().all(|text| text.starts_with(b"{")) {
        let [stored, before, after] = texts.map(decode_json);
        return Ok([stored?, before?, after?]);
    }
    let mut fields = BTreeMap::<Cow<'_, str>, [Option<&[u8]>; 3]>::new();
    for (position, object) in texts.into_iter().enumerate() {
        for (name, text) in json_members(object)? {
            fields.entry(name).or_default()[position] = Some(text);
        }
    }
    let mut changed = [Map::new(), Map::new(), Map::new()];
    for (name, texts) in fields.into_iter().filter(|(_, [_, before, after])| before != after) {
        let values = narrow(texts.map(|text| text.unwrap_or(b"null")), depth - 1)?;
        for ((object, value), text) in changed.iter_mut().zip(values).zip(texts) {
            object.extend(text.map(|_| (name.to_string(), value)));
        }
    }
    Ok(changed.map(Value::Object))
}
