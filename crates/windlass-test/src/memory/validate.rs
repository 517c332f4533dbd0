//! The checks that are modelled: metadata, the plain keywords of a CRD's schema, and the rules of
//! built-in kinds that reconcilers break most.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::errors::Cause;
use super::fields::item_step;
use super::kind::Kind;
use super::object::{Object, items, text};
use super::schema::{Schema, join};
use crate::status::Status;

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub(super) fn validate(kind: &Kind, old: Option<&Value>, new: &Value) -> Result<(), Status> {
    let mut causes = Vec::new();
    check_name(kind, new, &mut causes);
    check_metadata(new, &mut causes);
    if let Some(old) = old {
        check_transition(old, new, &mut causes);
        check_immutable(kind, old, new, &mut causes);
    }
    check_containers(kind, new, &mut causes);
    if kind.is_custom {
        check_value(kind.schema(), "", old, new, &mut causes);
    }
    if kind.is("CustomResourceDefinition") {
        let name =
            format!("{}.{}", text(&new["spec"]["names"]["plural"]), text(&new["spec"]["group"]));
        if new.meta("name") != name {
            let why = r#"must be spec.names.plural+"."+spec.group"#;
            causes.push(Cause::invalid("metadata.name", &new["metadata"]["name"], why));
        }
    }
    if causes.is_empty() { Ok(()) } else { Err(Status::invalid(kind, new.meta("name"), &causes)) }
}

fn check_name(kind: &Kind, object: &Value, causes: &mut Vec<Cause>) {
    let name = object.meta("name");
    let (is_valid, rule) = if name.is_empty() {
        return causes.push(Cause::required("metadata.name"));
    } else if kind.is("Namespace Service StatefulSet") {
        (name.len() <= 63 && is_dns_label(name), "must be a lowercase RFC 1123 label")
    } else if kind.is(
        "Role RoleBinding ClusterRole ClusterRoleBinding Event CertificateSigningRequest IPAddress \
         PodDisruptionBudget",
    ) {
        (!matches!(name, "." | "..") && !name.contains(['/', '%']), "must be fit for a URL's path")
    } else {
        (is_subdomain(name), "must be a lowercase RFC 1123 subdomain")
    };
    if !is_valid {
        causes.push(Cause::invalid("metadata.name", &json!(name), rule));
    }
}

fn check_metadata(object: &Value, causes: &mut Vec<Cause>) {
    let entries = |field: &str| object["metadata"][field].as_object().into_iter().flatten();
    let mut refuse = |field: &str, value: &str, why: &str| {
        causes.push(Cause::invalid(join("metadata", field), &json!(value), why));
    };
    for (key, value) in entries("labels") {
        if !is_qualified_name(key) {
            refuse("labels", key, "must be a qualified name");
        }
        if value != "" && !is_name_part(text(value)) {
            refuse("labels", text(value), "must be a valid label value of at most 63 characters");
        }
    }
    for (key, _) in
        entries("annotations").filter(|(key, _)| !is_qualified_name(&key.to_lowercase()))
    {
        refuse("annotations", key, "must be a qualified name");
    }
    let bytes: usize =
        entries("annotations").map(|(key, value)| key.len() + text(value).len()).sum();
    if bytes > MAX_ANNOTATION_BYTES {
        refuse("annotations", "", "may not be more than 262144 bytes");
    }
    for finalizer in object.finalizers().iter().map(text).filter(|name| !is_qualified_name(name)) {
        refuse("finalizers", finalizer, "must be a qualified name");
    }
    for field in ["apiVersion", "kind", "name", "uid"] {
        if object.owners().iter().any(|owner| text(&owner[field]).is_empty()) {
            refuse(&join("ownerReferences", field), "", "must not be empty");
        }
    }
    if object.owners().iter().filter(|owner| owner["controller"] == true).count() > 1 {
        refuse("ownerReferences", "", "Only one reference can have Controller set to true");
    }
}

fn check_transition(old: &Value, new: &Value, causes: &mut Vec<Cause>) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        let value = &new["metadata"][field];
        if *value != old["metadata"][field] {
            causes.push(Cause::invalid(join("metadata", field), value, "field is immutable"));
        }
    }
    if old.is_deleting() && new.finalizers().iter().any(|name| !old.finalizers().contains(name)) {
        let why = "no new finalizers can be added if the object is being deleted";
        causes.push(Cause::forbidden("metadata.finalizers", why));
    }
}

fn check_immutable(kind: &Kind, old: &Value, new: &Value, causes: &mut Vec<Cause>) {
    let paths = match kind.kind.as_str() {
        _ if kind.is_custom => "",
        "Deployment" | "ReplicaSet" | "DaemonSet" => "spec.selector",
        "StatefulSet" => "spec.selector spec.serviceName spec.volumeClaimTemplates",
        "Job" => "spec.selector spec.template.spec.containers spec.template.spec.volumes",
        "Pod" => "spec.nodeName spec.volumes",
        "RoleBinding" | "ClusterRoleBinding" => "roleRef",
        "ConfigMap" | "Secret" if old["immutable"] == true => "immutable data binaryData type",
        "Secret" => "type",
        _ => "",
    };
    let changed = paths.split_whitespace().filter(|path| old.at(path) != new.at(path));
    causes.extend(changed.map(|path| Cause::forbidden(path, "field is immutable")));
}

fn check_containers(kind: &Kind, object: &Value, causes: &mut Vec<Cause>) {
    let path = match kind.kind.as_str() {
        _ if kind.is_custom => return,
        "Pod" => "spec.containers",
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" | "Job" => {
            "spec.template.spec.containers"
        }
        "CronJob" => "spec.jobTemplate.spec.template.spec.containers",
        _ => return,
    };
    if items(object.at(path)).is_empty() {
        causes.push(Cause::required(path));
    }
}

fn check_value(
    schema: Schema<'_>,
    path: &str,
    old: Option<&Value>,
    value: &Value,
    causes: &mut Vec<Cause>,
) {
    // What an update leaves unchanged passes, even if the schema has grown stricter since.
    if old == Some(value) || value.is_null() && schema.keyword("nullable") == true {
        return;
    }
    if !schema.has_type_of(value) {
        let why = format!("must be of type {}", text(schema.keyword("type")));
        return causes.push(Cause::invalid(path, value, why));
    }
    let allowed = schema.keyword("enum");
    if allowed.is_array() && !items(allowed).contains(value) {
        causes.push(Cause::invalid(path, value, format!("supported values: {allowed}")));
    }
    let (size, lower, upper) = match value {
        Value::String(text) => (Some(text.chars().count() as f64), "minLength", "maxLength"),
        Value::Array(list) => (Some(list.len() as f64), "minItems", "maxItems"),
        Value::Object(map) => (Some(map.len() as f64), "minProperties", "maxProperties"),
        _ => (value.as_f64(), "minimum", "maximum"),
    };
    for (keyword, sign) in [(lower, -1.0), (upper, 1.0)] {
        let bound = schema.keyword(keyword);
        if size.zip(bound.as_f64()).is_some_and(|(size, bound)| (size - bound) * sign > 0.0) {
            causes.push(Cause::invalid(path, value, format!("must keep to {keyword} {bound}")));
        }
    }
    let mut seen = HashSet::new();
    for (index, item) in items(value).iter().enumerate() {
        if !schema.is_atomic(value) && !seen.insert(item_step(schema, item)) {
            causes.push(Cause::invalid(format!("{path}[{index}]"), item, "is a duplicate"));
        }
        check_value(schema.item(), &format!("{path}[{index}]"), None, item, causes);
    }
    if let Value::Object(fields) = value {
        let required = items(schema.keyword("required")).iter().map(text);
        let missing = required.filter(|name| !fields.contains_key(*name));
        causes.extend(missing.map(|name| Cause::required(join(path, name))));
        for (name, value) in fields {
            let (field, old) = (schema.field(name), old.and_then(|old| old.get(name)));
            check_value(field.unwrap_or(Schema::ANY), &join(path, name), old, value, causes);
        }
    }
}

/// Whether `text` has `edge` characters at both ends, and those or `inner` ones between.
fn is_word(text: &str, edge: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_dns_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_name_part(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name_part(name),
        None => is_name_part(text),
    }
}
