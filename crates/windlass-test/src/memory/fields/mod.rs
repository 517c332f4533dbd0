//! Field ownership, which is what makes server-side apply work.

mod merge;
mod set;

use serde_json::{Value, json};

pub(super) use self::set::item_step;
use self::set::{FieldSet, Nodes, Path};
use super::errors::Cause;
use super::kind::Kind;
use super::object::{Object, items, text};
use crate::status::Status;

/// Who writes, through which subresource, and when.
pub(super) struct Writer<'a> {
    pub(super) kind: &'a Kind,
    pub(super) manager: &'a str,
    pub(super) subresource: &'a str,
    pub(super) time: String,
}

/// One item of `managedFields`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    // In the order by which the server sorts them.
    operation: String,
    time: String,
    manager: String,
    api_version: String,
    subresource: String,
    fields: FieldSet,
}

impl Entry {
    fn is_same_manager(&self, other: &Self) -> bool {
        (&self.manager, &self.operation, &self.subresource)
            == (&other.manager, &other.operation, &other.subresource)
            && (self.operation == "Apply" || self.api_version == other.api_version)
    }
}

fn read(object: &Value) -> Vec<Entry> {
    let entry = |it: &Value| Entry {
        operation: text(&it["operation"]).into(),
        time: text(&it["time"]).into(),
        manager: text(&it["manager"]).into(),
        api_version: text(&it["apiVersion"]).into(),
        subresource: text(&it["subresource"]).into(),
        fields: set::from_json(&it["fieldsV1"]),
    };
    items(&object["metadata"]["managedFields"]).iter().map(entry).collect()
}

fn write(object: &mut Value, mut entries: Vec<Entry>) {
    entries.retain(|entry| !entry.fields.is_empty());
    entries.sort();
    let json = |it: &Entry| {
        let mut entry = json!({
            "manager": it.manager,
            "operation": it.operation,
            "apiVersion": it.api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": set::to_json(&it.fields),
        });
        entry.set("time", Some(&*it.time).filter(|time| !time.is_empty()));
        entry.set("subresource", Some(&*it.subresource).filter(|name| !name.is_empty()));
        entry
    };
    object.set_meta("managedFields", entries.iter().map(json).collect::<Vec<_>>());
}

/// Whether the two differ in nothing but the times in `managedFields`.
pub(super) fn is_unchanged(old: &Value, new: &Value) -> bool {
    let timeless = |object: &Value| {
        let mut entries = read(object);
        entries.iter_mut().for_each(|entry| entry.time.clear());
        let mut object = object.clone();
        write(&mut object, entries);
        object
    };
    timeless(old) == timeless(new)
}

/// Whether anyone owns the field at a JSON pointer that passes through no list.
pub(super) fn is_owned(object: &Value, pointer: &str) -> bool {
    let path: Path = pointer.split('/').skip(1).map(|name| format!("f:{name}")).collect();
    read(object).iter().any(|entry| entry.fields.contains(&path))
}

/// Ends everyone's ownership of what `new` no longer has.
pub(super) fn forget_removed(kind: &Kind, old: &Value, new: &mut Value) {
    let removed = Nodes::of(kind.schema(), old).missing_from(&Nodes::of(kind.schema(), new));
    let mut entries = read(new);
    entries.iter_mut().for_each(|entry| entry.fields.retain(|path| !removed.contains(path)));
    write(new, entries);
}

impl Writer<'_> {
    /// Records in `new` that the writer owns what it changed. `old` is `None` for a create.
    pub(super) fn record_update(&self, old: Option<&Value>, new: &mut Value) {
        let sent = items(&new["metadata"]["managedFields"]);
        let is_reset = sent == [json!({})];
        let mut entries = match old {
            _ if self.subresource.is_empty() && is_reset => Vec::new(),
            Some(old) if sent.is_empty() || !self.subresource.is_empty() => read(old),
            _ => read(new),
        };
        // Once cleared, ownership is not tracked again until the next apply.
        if old.is_none() || !entries.is_empty() {
            let blank = self.blank();
            self.take_changes(&mut entries, old.unwrap_or(&blank), new);
        }
        write(new, entries);
    }

    fn take_changes(&self, entries: &mut Vec<Entry>, old: &Value, new: &Value) {
        let (changed, removed) = self.compare(old, new);
        let mut own = self.take_entry(entries, "Update");
        for entry in entries.iter_mut().chain([&mut own]) {
            entry.fields.retain(|path| !changed.contains(path) && !removed.contains(path));
        }
        if !changed.is_empty() {
            own.time.clone_from(&self.time);
        }
        own.fields.extend(changed);
        entries.push(own);
    }

    /// `live` with `applied` merged in, less what the writer applied before and nobody wants now.
    pub(super) fn apply(
        &self,
        live: Option<&Value>,
        applied: &Value,
        force: bool,
    ) -> Result<Value, Status> {
        let (schema, blank) = (self.kind.schema(), self.blank());
        let mut entries = live.map(read).unwrap_or_default();
        if let (Some(live), true) = (live, entries.is_empty()) {
            let earlier =
                Writer { manager: "before-first-apply", time: self.time.clone(), ..*self };
            earlier.take_changes(&mut entries, &blank, live);
        }
        let live = live.unwrap_or(&blank);
        let mut own = self.take_entry(&mut entries, "Apply");
        let claimed = Nodes::of(schema, applied).claimed();

        let mut merged = live.clone();
        merge::merge(schema, &mut merged, applied);
        let nodes = Nodes::of(schema, &merged);
        let wanted = nodes.with_parents(entries.iter().flat_map(|it| &it.fields).chain(&claimed));
        let abandoned = &nodes.with_parents(own.fields.iter()) - &wanted;
        merge::remove(schema, &mut merged, &abandoned, &mut Path::new());

        let (changed, removed) = self.compare(live, &merged);
        if !force {
            refuse_conflicts(&entries, &changed)?;
        }
        for entry in &mut entries {
            entry.fields.retain(|path| !changed.contains(path) && !removed.contains(path));
        }
        own.fields = claimed.into_iter().filter(|path| self.can_own(path)).collect();
        own.api_version.clone_from(&self.kind.api_version);
        if merged != *live {
            own.time.clone_from(&self.time);
        }
        entries.push(own);
        write(&mut merged, entries);
        Ok(merged)
    }

    /// What a new object is compared with. A built-in one has its nested structs from the start.
    fn blank(&self) -> Value {
        if self.kind.is_custom {
            json!({ "metadata": {} })
        } else {
            self.kind.schema().zero_value()
        }
    }

    /// What was set or changed, and what was removed.
    fn compare(&self, old: &Value, new: &Value) -> (FieldSet, FieldSet) {
        let (old, new) = (Nodes::of(self.kind.schema(), old), Nodes::of(self.kind.schema(), new));
        let ownable = |set: FieldSet| set.into_iter().filter(|path| self.can_own(path)).collect();
        (ownable(new.changed_from(&old)), ownable(old.missing_from(&new)))
    }

    fn can_own(&self, path: &Path) -> bool {
        let on_status = self.subresource == "status";
        match path.iter().take(2).map(String::as_str).collect::<Vec<_>>()[..] {
            [
                "f:metadata",
                field @ ("f:labels" | "f:annotations" | "f:finalizers" | "f:ownerReferences"
                | "f:generateName"),
            ] => !on_status || field.strip_prefix("f:") != self.kind.metadata_fixed_under_status(),
            ["f:metadata" | "f:apiVersion" | "f:kind", ..] => false,
            ["f:status", ..] => on_status || !self.kind.has_subresource("status"),
            _ => !on_status,
        }
    }

    /// Takes the writer's own entry out of `entries`, or makes an empty one.
    fn take_entry(&self, entries: &mut Vec<Entry>, operation: &str) -> Entry {
        let fresh = Entry {
            operation: operation.into(),
            time: String::new(),
            manager: self.manager.into(),
            api_version: self.kind.api_version.clone(),
            subresource: self.subresource.into(),
            fields: FieldSet::new(),
        };
        let known = entries.iter().position(|entry| entry.is_same_manager(&fresh));
        known.map_or(fresh, |index| entries.remove(index))
    }
}

fn refuse_conflicts(others: &[Entry], changed: &FieldSet) -> Result<(), Status> {
    let mut causes = Vec::new();
    for entry in others {
        causes.extend(entry.fields.intersection(changed).map(|path| Cause {
            field: set::display(path),
            reason: "FieldManagerConflict",
            message: format!("conflict with {:?}", entry.manager),
        }));
    }
    if causes.is_empty() {
        return Ok(());
    }
    let each: Vec<_> = causes.iter().map(|it| format!("{}: {}", it.message, it.field)).collect();
    let (count, plural) = (causes.len(), if causes.len() == 1 { "" } else { "s" });
    let message = format!("Apply failed with {count} conflict{plural}: {}", each.join(", "));
    Err(Status::new(409, message).because(&causes))
}
