use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::{carry_over, json_patch, merge_patch, without_nulls};

/// What a type that has no field `x` sees.
fn known(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let known = fields.iter().filter(|(name, _)| *name != "x");
            known.map(|(name, value)| (name.clone(), self::known(value))).collect()
        }
        Value::Array(items) => items.iter().map(known).collect(),
        scalar => scalar.clone(),
    }
}

/// Checks that a type which turns `stored` into the known part of `expected` leaves `expected`.
#[track_caller]
fn becomes(stored: Value, expected: Value) {
    assert_eq!(carry_over(&stored, &known(&stored), &known(&expected)), expected);
}

#[test]
fn nulls_defaults_and_spellings_of_the_type_are_no_change() {
    let stored = json!({"every": "60s", "size": 1.0, "x": 1, "note": null, "n": 1});
    let before = json!({"every": "1m", "size": 1, "policy": "Allow", "limit": null, "n": 1});
    let after = json!({"every": "1m", "size": 1, "policy": "Allow", "limit": null, "n": 2});
    let expected = json!({"every": "60s", "size": 1.0, "x": 1, "note": null, "n": 2});
    assert_eq!(carry_over(&stored, &before, &after), expected);
}

#[test]
fn none_removes_a_field_and_is_never_written() {
    let (stored, before) = (json!({"a": {"b": 1, "x": 1}}), json!({"a": {"b": 1}, "c": null}));
    let after = json!({"a": null, "c": [{"d": null, "e": 1}]});
    assert_eq!(carry_over(&stored, &before, &after), json!({"c": [{"e": 1}]}));
}

#[test]
fn an_edited_default_is_written_whole() {
    let (before, after) =
        (json!({"range": {"min": 0, "max": 1}}), json!({"range": {"min": 0, "max": 2}}));
    assert_eq!(carry_over(&json!({}), &before, &after), after);
}

#[test]
fn trimmed_entries_survive_in_maps_and_lists() {
    let stored = json!({"annotations": {"big": "1", "a": "1"}, "env": [{"name": "big", "v": 1}, {"name": "a"}]});
    let before = json!({"annotations": {"a": "1"}, "env": [{"name": "a"}]});
    let cleared = json!({"annotations": {"big": "1"}, "env": [{"name": "big", "v": 1}]});
    assert_eq!(carry_over(&stored, &before, &json!({})), cleared);

    let added = json!({"annotations": {"b": "1"}, "env": [{"name": "big", "w": 1}, {"name": "b"}]});
    let expected = json!({
        "annotations": {"big": "1", "a": "1", "b": "1"},
        "env": [{"name": "big", "v": 1, "w": 1}, {"name": "a"}, {"name": "b"}],
    });
    assert_eq!(carry_over(&stored, &json!({}), &added), expected);
}

#[test]
fn a_set_keeps_its_stored_order() {
    let (stored, before) = (json!(["c", "a", "b", "a"]), json!(["a", "b", "c"]));
    assert_eq!(carry_over(&stored, &before, &json!(["b", "c", "d"])), json!(["c", "b", "d"]));

    let stored = json!([{"name": "b", "x": 2}, {"name": "a", "x": 1}]);
    let (before, after) =
        (json!([{"name": "a"}, {"name": "b"}]), json!([{"name": "a", "v": 1}, {"name": "b"}]));
    let expected = json!([{"name": "b", "x": 2}, {"name": "a", "v": 1, "x": 1}]);
    assert_eq!(carry_over(&stored, &before, &after), expected);
}

#[test]
fn list_items_keep_their_spelling() {
    let (stored, before) = (json!(["60s", "1m", "90s"]), json!(["1m", "1m", "1m30s"]));
    let after = json!(["5m", "1m", "1m", "1m30s"]);
    assert_eq!(carry_over(&stored, &before, &after), json!(["5m", "60s", "1m", "90s"]));
}

#[test]
fn a_new_key_is_a_new_item() {
    becomes(json!([{"name": "a", "image": "i", "x": 1}]), json!([{"name": "b", "image": "i"}]));
    becomes(json!([{"uid": "1", "name": "a", "x": 1}]), json!([{"uid": "2", "name": "a"}]));
    becomes(
        json!([{"type": "Ready", "status": "True", "x": 1}]),
        json!([{"type": "Done", "status": "True"}]),
    );
    becomes(
        json!([{"name": "a", "namespace": "1", "x": 1}, {"name": "a", "namespace": "2", "x": 2}]),
        json!([{"name": "a", "namespace": "3"}, {"name": "a", "namespace": "2", "x": 2}]),
    );
}

#[test]
fn ports_and_mounts_have_the_keys_that_kubernetes_gives_them() {
    becomes(
        json!([{"containerPort": 53, "protocol": "TCP", "x": 1}, {"containerPort": 53, "protocol": "UDP", "x": 2}]),
        json!([{"containerPort": 53, "protocol": "UDP", "name": "dns", "x": 2}, {"containerPort": 53, "x": 1}]),
    );
    becomes(
        json!([{"containerPort": 80, "name": "web", "x": 1}]),
        json!([{"containerPort": 81, "name": "web", "x": 1}]),
    );
    becomes(
        json!([{"port": 80, "targetPort": 80, "name": "web", "x": 1}]),
        json!([{"port": 80, "targetPort": 81, "name": "http", "x": 1}]),
    );
    becomes(
        json!([{"name": "data", "mountPath": "/a", "x": 1}, {"name": "data", "mountPath": "/b", "x": 2}]),
        json!([{"name": "data", "mountPath": "/c"}, {"name": "logs", "mountPath": "/b", "x": 2}]),
    );
}

#[test]
fn an_item_may_gain_its_key() {
    becomes(
        json!([{"name": "a", "x": 1}, {"name": "", "image": "i", "x": 2}]),
        json!([{"name": "a", "x": 1}, {"name": "b", "image": "i", "x": 2}]),
    );
}

#[test]
fn items_without_a_key_are_known_by_content_or_place() {
    becomes(
        json!([{"w": 1, "x": 1}, {"w": 1, "x": 2}]),
        json!([{"w": 2, "x": 1}, {"w": 1, "x": 2}]),
    );
    becomes(
        json!([{"host": "a", "w": 1, "x": 1}, {"host": "b", "w": 2, "x": 2}]),
        json!([{"host": "a", "w": 2, "x": 1}, {"host": "b", "w": 1, "x": 2}]),
    );
    becomes(
        json!([{"op": "In", "on": true, "v": 1, "x": 1}, {"op": "In", "on": true, "v": 2, "x": 2}]),
        json!([{"op": "In", "on": true, "v": 2, "x": 2}, {"op": "In", "on": true, "v": 3}]),
    );
    becomes(json!([{"configMapRef": {}, "x": 1}]), json!([{"secretRef": {}}]));
}

#[test]
fn long_lists_take_near_linear_time() {
    let start = Instant::now();
    for key in ["name", "host"] {
        let item = |i: usize, v: usize| json!({key: i, "same": true, "v": v, "x": i});
        let stored = (0..20_000).map(|i| item(i, 0)).collect();
        becomes(stored, (1..20_000).rev().map(|i| item(i, 1)).collect());
    }
    let twins = |v: usize| (0..20_000).map(|i| json!({"name": "same", "v": v, "x": i})).collect();
    becomes(twins(0), twins(1));
    // Comparing each item with each other would take many minutes.
    assert!(start.elapsed() < Duration::from_secs(120));
}

fn any_json() -> impl Strategy<Value = Value> {
    let name = proptest::sample::select(&["a", "b", "name", "type", "uid", "mountPath", "x"][..]);
    let scalar = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from), Just(json!("s"))];
    scalar.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            proptest::collection::vec((name.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

#[derive(Clone, Debug)]
enum Edit {
    Insert(Index),
    Remove(Index),
    Change(Index),
    Swap(Index, Index),
}

fn any_edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        any::<Index>().prop_map(Edit::Insert),
        any::<Index>().prop_map(Edit::Remove),
        any::<Index>().prop_map(Edit::Change),
        any::<(Index, Index)>().prop_map(|(a, b)| Edit::Swap(a, b)),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn no_change_changes_nothing(stored in any_json(), typed in any_json()) {
        prop_assert_eq!(carry_over(&stored, &typed, &typed), stored);
    }

    #[test]
    fn the_result_reads_as_the_changed_value(stored in any_json(), after in any_json()) {
        let result = carry_over(&stored, &known(&stored), &known(&after));
        prop_assert_eq!(without_nulls(&known(&result)), without_nulls(&known(&after)));
    }

    #[test]
    fn unrelated_values_merge_without_a_panic(stored in any_json(), before in any_json(), after in any_json()) {
        let result = carry_over(&stored, &before, &after);
        prop_assert!(before == after || result.is_array() == after.is_array());
    }

    #[test]
    fn unknown_fields_stay_with_their_items(
        key in proptest::sample::select(&["name", "type", "uid", "containerPort", "mountPath", "host"][..]),
        length in 2..9_usize,
        edits in proptest::collection::vec(any_edit(), 1..8),
    ) {
        let stored: Vec<_> = (0..length).map(|i| json!({key: i, "in": {"v": 0, "x": i}, "x": i})).collect();
        let mut items = stored.clone();
        // With no key, an item put in the place of a removed one is taken for an edit of it.
        let inserts = edits.iter().any(|edit| matches!(edit, Edit::Insert(_)));
        for (step, edit) in edits.into_iter().enumerate() {
            let (fresh, len) = (100 + step, items.len());
            match edit {
                Edit::Insert(at) => items.insert(at.index(len + 1), json!({key: fresh, "in": {"v": 0}})),
                Edit::Remove(_) if len == 1 || (key == "host" && inserts) => {}
                Edit::Remove(at) => drop(items.remove(at.index(len))),
                Edit::Change(at) => items[at.index(len)]["in"]["v"] = fresh.into(),
                Edit::Swap(a, b) => items.swap(a.index(len), b.index(len)),
            }
        }
        becomes(json!({"items": stored}), json!({"items": items}));
    }

    #[test]
    fn a_json_patch_leads_to_its_target(mut from in any_json(), to in any_json()) {
        let operations = json_patch(&from, &to);
        json_patch::patch(&mut from, &operations).unwrap();
        prop_assert_eq!(from, to);
    }

    #[test]
    fn a_merge_patch_leads_to_its_target(from in any_json(), to in any_json()) {
        let (mut patched, to) = (from.clone(), without_nulls(&to));
        let patch = merge_patch(&from, &to);
        prop_assert_eq!(patch.is_none(), from == to);
        if let Some(patch) = patch {
            json_patch::merge(&mut patched, &patch);
        }
        prop_assert_eq!(patched, to);
    }
}

#[test]
fn a_merge_patch_holds_only_the_difference() {
    let from = json!({"a": {"b": 1, "c": 1, "d": 1}, "list": [1], "same": {"e": 1}});
    let to = json!({"a": {"b": 1, "c": 2}, "list": [1, 2], "same": {"e": 1}});
    assert_eq!(merge_patch(&from, &to), Some(json!({"a": {"c": 2, "d": null}, "list": [1, 2]})));
}

#[test]
fn a_json_patch_follows_list_items() {
    let from = json!({"a/b~": [{"name": "a", "x": 1}, {"name": "b"}, {"name": "c", "x": 3}]});
    let to =
        json!({"a/b~": [{"name": "new"}, {"name": "a", "x": 1, "v": 1}, {"name": "c", "x": 3}]});
    let expected = json!([
        {"op": "remove", "path": "/a~1b~0/1"},
        {"op": "add", "path": "/a~1b~0/0", "value": {"name": "new"}},
        {"op": "add", "path": "/a~1b~0/1/v", "value": 1},
    ]);
    assert_eq!(json!(json_patch(&from, &to)), expected);
}
