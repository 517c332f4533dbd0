//! Merges an applied configuration into an object, and takes abandoned fields out of one.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::set::{FieldSet, Path, item_step};
use crate::memory::schema::Schema;

pub(super) fn merge(schema: Schema<'_>, live: &mut Value, applied: &Value) {
    let is_shared = !schema.is_atomic(live);
    match (live, applied) {
        (Value::Object(live), Value::Object(applied)) if is_shared => {
            for (name, value) in applied {
                let field = schema.field(name).unwrap_or(Schema::ANY);
                merge(field, live.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(live), Value::Array(applied)) if is_shared => {
            *live = merge_lists(schema, std::mem::take(live), applied);
        }
        // Null claims a map or list, and says nothing about its entries.
        (_, Value::Null) if is_shared => {}
        (live, _) => *live = applied.clone(),
    }
}

/// The applied items come in the applied order. Each other item stays ahead of the applied one that
/// it was ahead of, as far as that order allows.
fn merge_lists(schema: Schema<'_>, live: Vec<Value>, applied: &[Value]) -> Vec<Value> {
    let steps: Vec<_> = applied.iter().map(|item| item_step(schema, item)).collect();
    let is_applied: HashSet<_> = steps.iter().collect();
    let mut rest: VecDeque<_> =
        live.into_iter().map(|item| (item_step(schema, &item), item)).collect();
    let known: HashMap<_, _> = rest.iter().cloned().collect();
    let mut shared: VecDeque<_> = steps.iter().filter(|step| known.contains_key(*step)).collect();
    let mut merged = Vec::new();
    for (step, item) in steps.iter().zip(applied) {
        while let Some((ahead, other)) = rest.pop_front_if(|(ahead, _)| {
            !is_applied.contains(ahead) || shared.front().is_some_and(|next| *next != ahead)
        }) {
            merged.extend((!is_applied.contains(&ahead)).then_some(other));
        }
        rest.pop_front_if(|(ahead, _)| ahead == step);
        shared.pop_front_if(|next| *next == step);
        let mut result = known.get(step).cloned().unwrap_or_default();
        merge(schema.item(), &mut result, item);
        merged.push(result);
    }
    merged.extend(
        rest.into_iter().filter(|(step, _)| !is_applied.contains(step)).map(|(_, item)| item),
    );
    merged
}

pub(super) fn remove(schema: Schema<'_>, value: &mut Value, doomed: &FieldSet, path: &mut Path) {
    let mut keeps = |step: String, schema: Schema<'_>, child: &mut Value| {
        path.push(step);
        let is_kept = !doomed.contains(path);
        if is_kept && !schema.is_atomic(child) {
            remove(schema, child, doomed, path);
        }
        path.pop();
        is_kept
    };
    match value {
        Value::Object(fields) => fields.retain(|name, child| {
            keeps(format!("f:{name}"), schema.field(name).unwrap_or(Schema::ANY), child)
        }),
        Value::Array(list) => {
            list.retain_mut(|item| keeps(item_step(schema, item), schema.item(), item))
        }
        _ => {}
    }
}
