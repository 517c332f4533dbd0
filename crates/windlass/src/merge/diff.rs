//! The patch that leads from one JSON value to another.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::{Map, Value};

use super::pairing::Pairing;

/// The RFC 7386 patch that turns `from` into `to`, if one is needed.
pub(crate) fn merge_patch(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let removed = from.keys().filter(|name| !to.contains_key(*name));
    let changed = to.iter().filter_map(|(name, value)| {
        Some((name.clone(), merge_patch(from.get(name).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.map(|name| (name.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// The RFC 6902 operations that turn `from` into `to`. Unlike a diff by position, an insertion
/// into a list is one `add`, and not a rewrite of every later item.
pub(crate) fn json_patch(from: &Value, to: &Value) -> Vec<PatchOperation> {
    let mut diff = Diff::default();
    diff.values(from, to);
    diff.operations
}

#[derive(Default)]
struct Diff {
    path: PointerBuf,
    operations: Vec<PatchOperation>,
}

impl Diff {
    fn values(&mut self, from: &Value, to: &Value) {
        match (from, to) {
            _ if from == to => {}
            (Value::Object(from), Value::Object(to)) => {
                for name in from.keys().filter(|name| !to.contains_key(*name)) {
                    self.remove(name);
                }
                for (name, to) in to {
                    self.put(name, from.get(name), to);
                }
            }
            (Value::Array(from), Value::Array(to)) => self.lists(from, to),
            _ => {
                let replace = ReplaceOperation { path: self.path.clone(), value: to.clone() };
                self.operations.push(PatchOperation::Replace(replace));
            }
        }
    }

    fn lists(&mut self, from: &[Value], to: &[Value]) {
        let pairing = Pairing::of_edit(from, to);
        // An item that changed places with another is removed and added again.
        let mut sources = vec![None; to.len()];
        let mut limit = to.len();
        for old in (0..from.len()).rev() {
            match pairing.new_of(old).filter(|&new| new < limit) {
                Some(new) => (sources[new], limit) = (Some(&from[old]), new),
                None => self.remove(&old.to_string()),
            }
        }
        for (index, (from, to)) in sources.into_iter().zip(to).enumerate() {
            self.put(&index.to_string(), from, to);
        }
    }

    fn put(&mut self, step: &str, from: Option<&Value>, to: &Value) {
        if from == Some(to) {
            return;
        }
        self.path.push_back(step);
        match from {
            Some(from) => self.values(from, to),
            None => {
                let add = AddOperation { path: self.path.clone(), value: to.clone() };
                self.operations.push(PatchOperation::Add(add));
            }
        }
        self.path.pop_back();
    }

    fn remove(&mut self, step: &str) {
        let path = self.path.with_trailing_token(step);
        self.operations.push(PatchOperation::Remove(RemoveOperation { path }));
    }
}
