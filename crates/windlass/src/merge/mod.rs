//! Carries a change that was made to a Rust value over to the JSON that it was read from.
//!
//! A Rust type sees only part of an object. It drops unknown fields, adds defaults, writes `null`
//! for `None`, and may spell a value in its own way. So its JSON is never written back. It is
//! compared before and after the change, and only the difference is applied to the real JSON.

mod diff;
mod narrow;
mod pairing;
mod similar;
#[cfg(test)]
mod tests;

use std::mem;

use foldhash::HashSet;
use serde_json::{Map, Value};

pub(crate) use diff::{json_patch, merge_patch};
pub(crate) use narrow::parse_changed;
use pairing::Pairing;

/// `stored` with just the change from `before` to `after` applied.
///
/// What only `stored` has survives, unless the field or list item around it was removed. A `null`
/// field in `before` or `after` counts as absent.
pub(crate) fn carry_over(stored: &Value, before: &Value, after: &Value) -> Value {
    let mut result = stored.clone();
    apply_change(&mut result, before, after);
    result
}

/// [`carry_over`], in place.
pub(crate) fn apply_change(stored: &mut Value, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    match (stored, before, after) {
        (Value::Object(stored), Value::Object(_) | Value::Null, Value::Object(after)) => {
            change_fields(stored, before.as_object().unwrap_or(&Map::new()), after);
        }
        (Value::Array(stored), Value::Array(_) | Value::Null, Value::Array(after)) => {
            change_items(stored, before.as_array().map_or(&[], Vec::as_slice), after);
        }
        // Where `before` was only a default, `after` goes in whole: a part might not decode.
        (stored, ..) => *stored = without_nulls(after),
    }
}

fn change_fields(
    stored: &mut Map<String, Value>,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
) {
    for (name, new) in after.iter().filter(|(_, new)| !new.is_null()) {
        let old = before.get(name).unwrap_or(&Value::Null);
        match stored.get_mut(name) {
            Some(stored) => apply_change(stored, old, new),
            None if old == new => {}
            None => drop(stored.insert(name.clone(), without_nulls(new))),
        }
    }
    for (name, old) in before {
        let removed = !old.is_null() && after.get(name).is_none_or(Value::is_null);
        if removed && !stored.get_mut(name).is_some_and(|stored| keep_unseen(name, stored, old)) {
            stored.remove(name);
        }
    }
}

/// Removing a collection removes the entries that were seen. Returns whether others are left.
fn keep_unseen(name: &str, stored: &mut Value, before: &Value) -> bool {
    match (stored, before) {
        (Value::Array(stored), Value::Array(before)) => {
            change_items(stored, before, &[]);
            !stored.is_empty()
        }
        // Other maps cannot be told from structs, which go whole.
        (Value::Object(stored), Value::Object(before))
            if matches!(name, "annotations" | "labels") =>
        {
            stored.retain(|key, _| !before.contains_key(key));
            !stored.is_empty()
        }
        _ => false,
    }
}

fn change_items(stored: &mut Vec<Value>, before: &[Value], after: &[Value]) {
    let read = Pairing::of_reading(stored, before);
    let edit = Pairing::of_edit(before, after);

    // Items that the type never saw. A repeat of one that it did see was folded into a set.
    let mut unseen: Vec<usize> = (0..stored.len()).filter(|&i| read.new_of(i).is_none()).collect();
    if !unseen.is_empty() {
        let seen: HashSet<_> =
            (0..before.len()).filter_map(|i| Some(&stored[read.old_of(i)?])).collect();
        unseen.retain(|&i| !seen.contains(&stored[i]));
    }
    let added: Vec<usize> = (0..after.len()).filter(|&i| edit.old_of(i).is_none()).collect();
    let rediscovered = Pairing::by_identity(stored, &unseen, after, &added);

    // Each resulting item, with its place in `stored` if it had one.
    let mut items: Vec<(Option<usize>, Value)> = Vec::with_capacity(after.len());
    for (i, new) in after.iter().enumerate() {
        let old = edit.old_of(i);
        let place = old.map_or(rediscovered.old_of(i), |old| read.old_of(old));
        let mut item = place.map_or(Value::Null, |place| mem::take(&mut stored[place]));
        match place {
            Some(_) => apply_change(&mut item, old.map_or(&Value::Null, |old| &before[old]), new),
            None => item = without_nulls(new),
        }
        items.push((place, item));
    }
    if (0..after.len()).filter_map(|i| edit.old_of(i)).is_sorted() {
        restore_order(&mut items);
    }
    unseen.retain(|&i| rediscovered.new_of(i).is_none());

    let mut unseen = unseen.into_iter().peekable();
    let mut result = Vec::with_capacity(items.len() + unseen.len());
    let last_kept = items.iter().rposition(|(place, _)| place.is_some());
    for (i, (place, item)) in items.into_iter().enumerate() {
        // An item that was appended goes after the unseen ones too.
        let until = if Some(i) > last_kept { usize::MAX } else { place.unwrap_or(0) };
        while let Some(hidden) = unseen.next_if(|&hidden| hidden < until) {
            result.push(mem::take(&mut stored[hidden]));
        }
        result.push(item);
    }
    result.extend(unseen.map(|hidden| mem::take(&mut stored[hidden])));
    *stored = result;
}

/// Undoes the order that a set or a sorting type imposed, which is no part of the change.
fn restore_order(items: &mut [(Option<usize>, Value)]) {
    let slots: Vec<usize> = (0..items.len()).filter(|&i| items[i].0.is_some()).collect();
    let mut kept: Vec<_> = slots.iter().map(|&slot| mem::take(&mut items[slot])).collect();
    kept.sort_by_key(|(place, _)| *place);
    for (slot, item) in slots.into_iter().zip(kept) {
        items[slot] = item;
    }
}

pub(crate) fn without_nulls(value: &Value) -> Value {
    let mut value = value.clone();
    drop_nulls(&mut value);
    value
}

/// Removes every field that is `null`, at any depth.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
