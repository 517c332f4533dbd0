//! Strategic merge patches.

use serde_json::{Map, Value, json};

use super::object::{items, text};
use super::schema::Schema;
use crate::status::Status;

const ORDER: &str = "$setElementOrder/";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

pub(super) fn patch(schema: Schema<'_>, target: &mut Value, patch: &Value) -> Result<(), Status> {
    let Value::Object(changes) = patch else {
        *target = patch.clone();
        return Ok(());
    };
    let mut fields = match (target.take(), changes.get("$patch").map(text)) {
        (Value::Object(fields), None) => fields,
        (_, None | Some("replace")) => Map::new(),
        (_, Some("delete")) => {
            *target = json!({});
            return Ok(());
        }
        (_, Some(other)) => return Err(Status::new(500, format!("unknown patch type: {other}"))),
    };
    if let Some(kept) = changes.get("$retainKeys") {
        fields.retain(|name, _| items(kept).iter().any(|kept| kept == name));
    }
    let field = |name: &str| schema.field(name).unwrap_or(Schema::ANY);
    for (name, change) in changes {
        if let Some(name) = name.strip_prefix(DELETE_FROM) {
            if let Some(Value::Array(list)) = fields.get_mut(name) {
                list.retain(|item| !items(change).contains(item));
            }
        } else if let Some(name) = name.strip_prefix(ORDER) {
            if let (Some(Value::Array(list)), false) =
                (fields.get_mut(name), changes.contains_key(name))
            {
                patch_list(field(name), list, &[], Some(items(change)))?;
            }
        } else if change.is_null() {
            fields.remove(name);
        } else if change.get("$patch").is_some() && !fields.contains_key(name) {
            // A directive for a map that is not there is dropped, with all that it came with.
        } else if !matches!(name.as_str(), "$patch" | "$retainKeys") {
            let merges = text(field(name).keyword("x-kubernetes-patch-strategy")).contains("merge");
            let replaces = field(name).keyword("x-kubernetes-patch-strategy") == "replace";
            match (fields.entry(name).or_insert(Value::Null), change) {
                (Value::Array(list), Value::Array(changes)) if merges => {
                    let order = patch.get(format!("{ORDER}{name}")).map(items);
                    patch_list(field(name), list, changes, order)?;
                }
                // With nothing to merge into, directives have nothing to act on.
                (current, Value::Array(list)) => {
                    *current =
                        list.iter().filter(|item| item.get("$patch").is_none()).cloned().collect();
                }
                (current, _) if replaces => *current = change.clone(),
                (current, _) => self::patch(field(name), current, change)?,
            }
        }
    }
    *target = Value::Object(fields);
    Ok(())
}

fn patch_list(
    schema: Schema<'_>,
    list: &mut Vec<Value>,
    changes: &[Value],
    order: Option<&[Value]>,
) -> Result<(), Status> {
    let key = schema.keyword("x-kubernetes-patch-merge-key").as_str();
    let identity = |item: &Value| key.map_or(item, |key| &item[key]).clone();
    let (directives, changes): (Vec<_>, Vec<_>) =
        changes.iter().partition(|item| item.get("$patch").is_some());
    for directive in directives {
        match text(&directive["$patch"]) {
            "delete" => list.retain(|item| identity(item) != identity(directive)),
            "replace" => list.clear(),
            other => return Err(Status::new(500, format!("unknown patch type: {other}"))),
        }
    }
    let before: Vec<_> = list.iter().map(identity).collect();
    for change in &changes {
        if identity(change).is_null() {
            let message = format!(
                "map: {change} does not contain declared merge key: {}",
                key.unwrap_or_default()
            );
            return Err(Status::new(500, message));
        }
        match list.iter_mut().find(|item| identity(item) == identity(change)) {
            Some(item) => patch(schema.item(), item, change)?,
            None => list.push((*change).clone()),
        }
    }

    // What the patch names comes in its order. Another item goes first only if it did before.
    let order: Vec<_> = match order {
        Some(order) => order.iter().map(identity).collect(),
        None => changes.into_iter().map(identity).collect(),
    };
    let place = |within: &[Value], item: &Value| within.iter().position(|it| *it == identity(item));
    let (mut named, others): (Vec<_>, Vec<_>) =
        list.drain(..).partition(|item| place(&order, item).is_some());
    named.sort_by_key(|item| place(&order, item));
    let mut others = others.into_iter().peekable();
    for item in named {
        while let Some(other) =
            others.next_if(|other| place(&before, other) < place(&before, &item))
        {
            list.push(other);
        }
        list.push(item);
    }
    list.extend(others);
    Ok(())
}
