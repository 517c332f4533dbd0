//! Finds what would make an API server refuse a definition, and names the field.
//!
//! CEL rules are not compiled, and of a default only the shape and the bounds are checked.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::names::{is_label, is_subdomain};

const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
const UNSUPPORTED: [&str; 6] =
    ["$schema", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];
/// What only a field itself may say, and no branch of an `anyOf` or its like.
const STRUCTURE: [&str; 6] =
    ["additionalProperties", "default", "description", "nullable", "title", "type"];

/// Lists every problem of `definition`.
pub(super) fn check(definition: &CustomResourceDefinition) -> Result<(), String> {
    let definition = json!(definition);
    let mut problems = Problems::default();
    problems.names(&definition);
    for version in items(&definition["spec"]["versions"]) {
        problems.version(version);
    }
    if problems.0.is_empty() { Ok(()) } else { Err(problems.0.join("; ")) }
}

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    fn unless(&mut self, fine: bool, place: &str, problem: &str) {
        if !fine {
            self.0.push(format!("{place} {problem}"));
        }
    }

    fn names(&mut self, definition: &Value) {
        let (spec, metadata) = (&definition["spec"], &definition["metadata"]);
        let (group, names) = (text(&spec["group"]), &spec["names"]);
        let is_domain = is_subdomain(group) && group.contains('.');
        self.unless(is_domain, "the group", "must be a lowercase domain name with a dot in it");
        let reserved = [".k8s.io", ".kubernetes.io"].map(|end| format!(".{group}").ends_with(end));
        let approved = metadata["annotations"]["api-approved.kubernetes.io"].is_string();
        self.unless(approved || !reserved.contains(&true), "the group", "belongs to Kubernetes");
        let expected = format!("{}.{group}", text(&names["plural"]));
        self.unless(metadata["name"] == expected, "its name", &format!("must be {expected}"));

        let kind = text(&names["kind"]).to_lowercase();
        let words = [&names["plural"], &names["singular"]].into_iter().filter_map(Value::as_str);
        let words =
            words.chain(items(&names["shortNames"]).chain(items(&names["categories"])).map(text));
        let versions: Vec<_> = items(&spec["versions"]).map(|each| text(&each["name"])).collect();
        for word in words.chain([&*kind]).chain(versions.iter().copied()) {
            let fine = is_label(word) && word.starts_with(char::is_alphabetic);
            let problem = "must be a letter and up to 62 more lowercase letters, digits or -";
            self.unless(fine, &format!("{word:?}"), problem);
        }
        let distinct = BTreeSet::from_iter(&versions).len() == versions.len();
        self.unless(distinct, "a version", "is there twice");
        let stored = items(&spec["versions"]).filter(|version| version["storage"] == true);
        self.unless(stored.count() == 1, "exactly one version", "must be stored");
    }

    fn version(&mut self, version: &Value) {
        let name = text(&version["name"]);
        let root = &version["schema"]["openAPIV3Schema"];
        let mut fields = Self::default();
        if root.is_null() {
            fields.unless(false, "the object", "has no schema");
        } else {
            let is_object = root["type"].is_null() || root["type"] == "object";
            fields.unless(is_object, "the object", "must be a struct");
            fields.field(root, "");
        }
        for column in items(&version["additionalPrinterColumns"]) {
            let place = format!("the column {}", column["name"]);
            let problem = format!("needs one of the types {}", COLUMN_TYPES.join(", "));
            fields.unless(COLUMN_TYPES.contains(&text(&column["type"])), &place, &problem);
            let is_path = text(&column["jsonPath"]).starts_with('.');
            fields.unless(is_path, &place, "needs a path that starts with a dot");
        }
        if let Some(scale) = version["subresources"].get("scale") {
            for (path, start) in
                [("specReplicasPath", ".spec."), ("statusReplicasPath", ".status.")]
            {
                let problem = format!("of the scale subresource must start with {start}");
                fields.unless(text(&scale[path]).starts_with(start), path, &problem);
            }
        }
        self.0.extend(fields.0.iter().map(|problem| format!("in {name}, {problem}")));
    }

    fn field(&mut self, schema: &Value, path: &str) {
        let place = if path.is_empty() { "the object" } else { path };
        if schema.get("$ref").is_some() {
            let problem = format!("contains itself: give it a schema with {KEEP_UNKNOWN}");
            return self.unless(false, place, &problem);
        }
        match schema["type"].as_str() {
            Some(name) => {
                self.unless(TYPES.contains(&name), place, &format!("cannot be of type {name}"))
            }
            None => self.unless(
                schema[KEEP_UNKNOWN] == true || schema[INT_OR_STRING] == true,
                place,
                &format!("has no single type: give it one, or a schema with {KEEP_UNKNOWN}"),
            ),
        }
        self.keywords(schema, place);
        self.branches(schema, place);
        if schema["type"] == "array" {
            self.list(schema, place);
        }
        if let Some(default) = schema.get("default").filter(|default| !default.is_null()) {
            self.unless(fits(default, schema), place, "has a default that its schema refuses");
        }

        let has_fields = fields(schema).next().is_some();
        let values = &schema["additionalProperties"];
        let only_one = !has_fields || values.is_null() || *values == true;
        self.unless(only_one, place, "is both a struct and a map: do not flatten the map");
        for (name, field) in fields(schema) {
            self.field(field, format!("{path}.{name}").trim_start_matches('.'));
        }
        for element in [values, &schema["items"]].into_iter().filter(|it| it.is_object()) {
            self.field(element, &format!("{path}[*]"));
        }
    }

    fn keywords(&mut self, schema: &Value, place: &str) {
        for keyword in UNSUPPORTED {
            self.unless(schema.get(keyword).is_none(), place, &format!("cannot have {keyword}"));
        }
        let problem = format!("cannot have uniqueItems: use {LIST_TYPE}: set");
        self.unless(schema["uniqueItems"] != true, place, &problem);
        let problem = format!("cannot set {KEEP_UNKNOWN} to false");
        self.unless(schema[KEEP_UNKNOWN] != false, place, &problem);
        let problem = "has a pattern that looks around or refers back, which Go's do not";
        self.unless(suits_go(text(&schema["pattern"])), place, problem);
    }

    /// The branches of `anyOf` and its like may only narrow down values.
    fn branches(&mut self, schema: &Value, place: &str) {
        let int_or_string = json!([{"type": "integer"}, {"type": "string"}]);
        let lists = [&schema["anyOf"], &schema["oneOf"], &schema["allOf"]];
        let lists = lists.into_iter().filter(|list| **list != int_or_string);
        let mut pending: Vec<_> = lists.flat_map(items).chain(schema.get("not")).collect();
        while let Some(branch) = pending.pop() {
            let keywords = branch.as_object().into_iter().flatten();
            let mut keywords =
                keywords.filter(|(_, value)| **value != false).map(|(key, _)| &**key);
            if let Some(keyword) = keywords.find(|key| STRUCTURE.contains(key) || *key == "$ref") {
                let problem = format!(
                    "has alternatives with their own {keyword}: use a struct, or an enum whose \
                     variants are structs or all of one type"
                );
                return self.unless(false, place, &problem);
            }
            self.branches(branch, place);
            pending.extend(fields(branch).map(|(_, field)| field).chain(branch.get("items")));
        }
    }

    fn list(&mut self, schema: &Value, place: &str) {
        let item = &schema["items"];
        if !item.is_object() {
            return self.unless(false, place, "needs one type for its items: use no tuple");
        }
        let keys: Vec<_> = items(&schema["x-kubernetes-list-map-keys"]).map(text).collect();
        let is_map = schema[LIST_TYPE] == "map";
        let problem = format!("needs both {LIST_TYPE}: map and keys, or neither");
        self.unless(is_map != keys.is_empty(), place, &problem);
        for key in keys {
            let field = &item["properties"][key];
            let is_scalar =
                !field.is_null() && field["type"] != "object" && field["type"] != "array";
            let is_there =
                field.get("default").is_some() || items(&item["required"]).any(|it| it == key);
            let fine = is_scalar && is_there && field["nullable"] != true;
            self.unless(
                fine,
                place,
                &format!("has the key {key}, which must be a required scalar"),
            );
        }
        if schema[LIST_TYPE] == "set" && item["type"] == "object" {
            let atomic = item["x-kubernetes-map-type"] == "atomic";
            self.unless(atomic, place, "is a set, so its items must be scalars or atomic");
        }
    }
}

/// Whether `value` passes `schema`, as far as its types, choices and bounds go.
fn fits(value: &Value, schema: &Value) -> bool {
    let within = |size: Option<f64>, least: &str, most: &str| {
        let size = size.unwrap_or_default();
        schema[least].as_f64().is_none_or(|least| size >= least)
            && schema[most].as_f64().is_none_or(|most| size <= most)
    };
    let is = |name: &str| schema["type"].is_null() || schema["type"] == name;
    let is_choice = schema["enum"].as_array().is_none_or(|choices| choices.contains(value));
    match value {
        Value::Null => true,
        _ if !is_choice => false,
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => {
            let whole = number.as_f64().is_some_and(|number| number.fract() == 0.0);
            (is("number") || is("integer") && whole)
                && within(number.as_f64(), "minimum", "maximum")
        }
        Value::String(text) => {
            is("string") && within(Some(text.chars().count() as f64), "minLength", "maxLength")
        }
        Value::Array(list) => {
            is("array")
                && within(Some(list.len() as f64), "minItems", "maxItems")
                && list.iter().all(|item| fits(item, &schema["items"]))
        }
        Value::Object(map) => {
            is("object") && map.iter().all(|(name, field)| fits(field, &schema["properties"][name]))
        }
    }
}

/// Whether `pattern` is free of look-arounds and back-references.
fn suits_go(pattern: &str) -> bool {
    let (mut rest, mut in_class) = (pattern.as_bytes(), false);
    loop {
        rest = match rest {
            [] => return true,
            // With a second digit it is an octal escape.
            [b'\\', b'1'..=b'7', b'0'..=b'7', rest @ ..] => rest,
            [b'\\', b'1'..=b'9', ..] => return false,
            [b'\\', _, rest @ ..] => rest,
            [b'(', b'?', b'=' | b'!', ..] | [b'(', b'?', b'<', b'=' | b'!', ..] if !in_class => {
                return false;
            }
            [byte, rest @ ..] => {
                in_class = *byte == b'[' || in_class && *byte != b']';
                rest
            }
        };
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}
