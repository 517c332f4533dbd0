//! Puts back into a converted object what its Rust types could not hold.

use std::mem;

use foldhash::HashMap;
use serde_json::{Map, Value};

use crate::merge;

/// The only metadata that the API server lets a conversion change.
const CHANGEABLE: [&str; 2] = ["labels", "annotations"];

/// `stored`, converted. `before` is what the old version's type read in it, and `after` is what
/// that became. `reread` passes JSON through the new version's type.
pub(super) fn convert(
    mut stored: Value,
    mut before: Value,
    mut after: Value,
    reread: &dyn Fn(&Value) -> Option<Value>,
) -> Value {
    if let (Some(before), Some(after)) = (before.get("metadata"), after.get_mut("metadata")) {
        *after = carried_metadata(before, mem::take(after));
    }
    let moved = moved_parts(&stored, &before, &after);
    forget_defaults(&mut before, &stored);
    merge::apply_change(&mut stored, &before, &after);
    for (path, part) in moved {
        if let Some(place) = path.iter().try_fold(&mut stored, |value, name| value.get_mut(name)) {
            *place = part;
        }
    }
    if has_null(&after)
        && let Some(seen) = reread(&stored)
    {
        restore_nulls(&mut stored, &seen, &after);
    }
    stored
}

/// The old metadata with the new labels and annotations. Only a conversion that copied the rest
/// is taken to mean it when some of those are missing.
fn carried_metadata(before: &Value, mut after: Value) -> Value {
    let mut carried = before.clone();
    let (Some(old), Some(new)) = (carried.as_object_mut(), after.as_object_mut()) else {
        return carried;
    };
    let changeable = CHANGEABLE.map(|name| (name, old.remove(name), new.remove(name)));
    let copied = old == new;
    for (name, old_entries, new_entries) in changeable {
        let sources = old_entries.filter(|_| !copied).into_iter().chain(new_entries);
        for entries in sources {
            json_patch::merge(old.entry(name).or_insert(Value::Null), &entries);
        }
    }
    carried
}

/// Drops from `before` the defaults that `stored` lacks, so that they count as changes and are
/// written: the new version may have other defaults, or none.
fn forget_defaults(before: &mut Value, stored: &Value) {
    match (before, stored) {
        (Value::Object(before), Value::Object(stored)) => before.retain(|name, before| {
            stored.get(name).map(|stored| forget_defaults(before, stored)).is_some()
        }),
        (Value::Array(before), Value::Array(stored)) if before.len() == stored.len() => {
            for (before, stored) in before.iter_mut().zip(stored) {
                forget_defaults(before, stored);
            }
        }
        _ => {}
    }
}

/// The structs and lists that the new version holds unchanged under another name: the new path of
/// each, and its stored JSON.
fn moved_parts(stored: &Value, before: &Value, after: &Value) -> Vec<(Vec<String>, Value)> {
    let mut gone = HashMap::default();
    visit_unshared(before, after, &mut Vec::new(), &mut |path, part| {
        let source = path.iter().try_fold(stored, |value, name| value.get(name));
        // Of two parts that look alike, there is no telling which went where.
        gone.entry(part).and_modify(|source| *source = None).or_insert(source);
        true
    });
    let mut moved = Vec::new();
    visit_unshared(after, before, &mut Vec::new(), &mut |path, part| {
        let Some(&Some(source)) = gone.get(part) else { return true };
        let (mut source, mut known) = (source.clone(), part.clone());
        forget_defaults(&mut known, &source);
        merge::apply_change(&mut source, &known, part);
        moved.push((path.iter().map(|name| (*name).to_owned()).collect(), source));
        false
    });
    moved
}

/// Calls `visit` for each struct and list in `value` at a path that `other` lacks, and looks
/// inside it if that returns true.
fn visit_unshared<'a>(
    value: &'a Value,
    other: &Value,
    path: &mut Vec<&'a str>,
    visit: &mut dyn FnMut(&[&'a str], &'a Value) -> bool,
) {
    for (name, part) in value.as_object().into_iter().flatten() {
        let is_compound = part.as_object().is_some_and(|fields| !fields.is_empty())
            || part.as_array().is_some_and(|items| !items.is_empty());
        if is_compound && *part != other[name] {
            path.push(name);
            if !other[name].is_null() || visit(path, part) {
                visit_unshared(part, &other[name], path, visit);
            }
            path.pop();
        }
    }
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        scalar => scalar.is_null(),
    }
}

/// A `None` is left out, and the type reads it back all the same. A `null` that the type does not
/// read back was data, as in free-form JSON or in a field whose default is not `None`.
fn restore_nulls(result: &mut Value, seen: &Value, after: &Value) {
    match (result, after) {
        (Value::Object(result), Value::Object(after)) => restore_null_fields(result, seen, after),
        (Value::Array(result), Value::Array(after)) if result.len() == after.len() => {
            for (index, (result, after)) in result.iter_mut().zip(after).enumerate() {
                restore_nulls(result, &seen[index], after);
            }
        }
        _ => {}
    }
}

fn restore_null_fields(result: &mut Map<String, Value>, seen: &Value, after: &Map<String, Value>) {
    for (name, after) in after {
        if let Some(result) = result.get_mut(name) {
            restore_nulls(result, &seen[name], after);
        } else if after.is_null() && seen.get(name) != Some(after) {
            result.insert(name.clone(), Value::Null);
        }
    }
}
