//! Patches lead to their target, and a typed change leaves alone what its type cannot see.
#![no_main]

// The sources themselves, since the library would take many minutes to build with instrumentation.
#[path = "../../crates/windlass/src/merge/mod.rs"]
mod merge;

use merge::{carry_over, json_patch, merge_patch, parse_changed, without_nulls};
use serde_json::{Value, json};

/// Some that list items are known by, and some that a JSON pointer has to escape.
const NAMES: [&str; 10] =
    ["name", "type", "uid", "containerPort", "protocol", "labels", "a/b", "~", "-", UNKNOWN];
const UNKNOWN: &str = "unknown";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = &mut bytes.iter().copied();
    let [stored, other, target] = [(); 3].map(|()| value(bytes, 6));

    let mut patched = stored.clone();
    json_patch::patch(&mut patched, &json_patch(&stored, &target)).unwrap();
    assert_eq!(patched, target);

    let (mut patched, settable) = (stored.clone(), without_nulls(&target));
    if let Some(patch) = merge_patch(&stored, &settable) {
        json_patch::merge(&mut patched, &patch);
    }
    assert_eq!(patched, settable);

    let result = carry_over(&stored, &known(&stored), &known(&target));
    assert_eq!(without_nulls(&known(&result)), without_nulls(&known(&target)));
    if stored.is_object() && target.is_object() {
        assert_eq!(result.get(UNKNOWN), stored.get(UNKNOWN));
    }
    assert_eq!(carry_over(&stored, &other, &other), stored);

    let patch = |[stored, before, after]: [&Value; 3]| {
        merge_patch(stored, &carry_over(stored, before, after))
    };
    let texts = [&stored, &other, &target].map(Value::to_string);
    let narrowed = parse_changed(texts.each_ref().map(String::as_bytes)).unwrap();
    assert_eq!(patch(narrowed.each_ref()), patch([&stored, &other, &target]));
});

fn value(bytes: &mut impl Iterator<Item = u8>, depth: u8) -> Value {
    let byte = bytes.next().unwrap_or(0);
    let size = byte / 8 % 8;
    match byte % 8 {
        0 => Value::Null,
        1 => json!(NAMES[usize::from(size)]),
        2..5 if depth > 0 => (0..size).map(|_| value(bytes, depth - 1)).collect(),
        5..7 if depth > 0 => Value::from_iter((0..size).map(|_| {
            (NAMES[usize::from(bytes.next().unwrap_or(0)) % NAMES.len()], value(bytes, depth - 1))
        })),
        _ => json!(size),
    }
}

/// What a Rust type sees that lacks one field.
fn known(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let seen = fields.iter().filter(|(name, _)| *name != UNKNOWN);
            seen.map(|(name, value)| (name.clone(), known(value))).collect()
        }
        Value::Array(items) => items.iter().map(known).collect(),
        scalar => scalar.clone(),
    }
}
