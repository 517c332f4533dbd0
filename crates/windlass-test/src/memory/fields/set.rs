//! Sets of fields, and their form in `managedFields`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::memory::object::{items, text};
use crate::memory::schema::{ListType, Schema};

/// Steps from an object's root: `f:name` into a map, `k:{keys}` or `v:value` into a list.
pub(super) type Path = Vec<String>;
pub(super) type FieldSet = BTreeSet<Path>;

/// The step that leads to `item` in a list with this schema.
pub(crate) fn item_step(list: Schema<'_>, item: &Value) -> String {
    let ListType::Map(keys) = list.list_type() else { return format!("v:{item}") };
    let key = |name| {
        let default = || list.item().property(name).map(|key| key.keyword("default"));
        Some((name, item.get(name).or_else(default).filter(|value| !value.is_null())?))
    };
    format!("k:{}", json!(keys.iter().map(text).filter_map(key).collect::<BTreeMap<_, _>>()))
}

pub(super) struct Node<'a> {
    value: &'a Value,
    is_atomic: bool,
    /// Whether it is a field that a struct declares, and not an entry of a map or list.
    is_declared: bool,
}

/// Every part of an object that can be owned.
pub(super) struct Nodes<'a>(BTreeMap<Path, Node<'a>>);

impl<'a> Nodes<'a> {
    pub(super) fn of(schema: Schema<'_>, object: &'a Value) -> Self {
        let mut nodes = Self(BTreeMap::new());
        nodes.add_children(schema, object, &mut Vec::new());
        nodes
    }

    fn add_children(&mut self, schema: Schema<'_>, value: &'a Value, path: &mut Path) {
        let fields = value.as_object().into_iter().flatten().map(|(name, value)| {
            let field = schema.field(name).unwrap_or(Schema::ANY);
            (format!("f:{name}"), field, value, schema.property(name).is_some())
        });
        let items =
            items(value).iter().map(|item| (item_step(schema, item), schema.item(), item, false));
        for (step, schema, value, is_declared) in fields.chain(items) {
            path.push(step);
            let is_atomic = schema.is_atomic(value);
            self.0.insert(path.clone(), Node { value, is_atomic, is_declared });
            if !is_atomic {
                self.add_children(schema, value, path);
            }
            path.pop();
        }
    }

    /// What a manager claims by applying this object.
    pub(super) fn claimed(&self) -> FieldSet {
        let is_claimed =
            |node: &Node<'_>| node.is_atomic || !node.is_declared || *node.value == json!({});
        self.0.iter().filter(|(_, node)| is_claimed(node)).map(|(path, _)| path.clone()).collect()
    }

    /// What this has and `old` has not, or has with another value.
    pub(super) fn changed_from(&self, old: &Self) -> FieldSet {
        let differs = |(path, new): &(&Path, &Node<'_>)| {
            old.0.get(*path).is_none_or(|old| {
                // A map or list that fills a null has changed only in its entries.
                let is_whole = new.is_atomic || old.is_atomic && !old.value.is_null();
                is_whole && old.value != new.value
            })
        };
        self.0.iter().filter(differs).map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn missing_from(&self, other: &Self) -> FieldSet {
        self.0.keys().filter(|path| !other.0.contains_key(*path)).cloned().collect()
    }

    /// `set` and the declared fields on the way to its members.
    pub(super) fn with_parents<'p>(&self, set: impl Iterator<Item = &'p Path>) -> FieldSet {
        let is_declared = |path: &&[String]| self.0.get(*path).is_some_and(|node| node.is_declared);
        let lineage = |path: &'p Path| {
            (1..path.len()).map(|end| &path[..end]).filter(is_declared).chain([&path[..]])
        };
        set.flat_map(lineage).map(<[_]>::to_vec).collect()
    }
}

pub(super) fn from_json(fields: &Value) -> FieldSet {
    let mut set = FieldSet::new();
    let mut pending = vec![(Path::new(), fields)];
    while let Some((path, node)) = pending.pop() {
        let children = node.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
        pending.extend(
            children.map(|(step, child)| ([&path[..], std::slice::from_ref(step)].concat(), child)),
        );
        if !path.is_empty() && (*node == json!({}) || node.get(".").is_some()) {
            set.insert(path);
        }
    }
    set
}

pub(super) fn to_json(set: &FieldSet) -> Value {
    let mut root = json!({});
    for path in set {
        let mut node = &mut root;
        for (depth, step) in path.iter().enumerate() {
            if set.contains(&path[..depth]) {
                node["."] = json!({});
            }
            node = &mut node[step];
        }
        *node = json!({});
    }
    root
}

/// The path as a conflict names it, such as `.spec.containers[name="app"].image`.
pub(super) fn display(path: &Path) -> String {
    let step = |step: &String| match step.split_once(':') {
        Some(("k", keys)) => {
            let keys: BTreeMap<String, Value> = serde_json::from_str(keys).unwrap_or_default();
            let keys: Vec<_> = keys.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("[{}]", keys.join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        _ => format!(".{}", step.trim_start_matches("f:")),
    };
    path.iter().map(step).collect()
}
