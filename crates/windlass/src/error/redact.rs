//! A `Status` in words, less the object content that the server quotes in it.
//!
//! Validation errors repeat the value that they refuse. For a patch that does not decode, that value is the whole
//! patched object, a Secret's data included.

use std::collections::HashSet;

use kube::core::Status;
use kube::core::response::StatusCause;

/// What the server writes in front of a value.
const BEFORE_VALUE: [&str; 6] = [
    "Invalid value: ",
    "Unsupported value: ",
    "Duplicate value: ",
    "Not found: ",
    ", got ",
    "map: ",
];

pub(super) fn describe(status: &Status) -> String {
    let causes = status.details.as_ref().map_or(&[][..], |details| &details.causes);
    let text = match status.message.split_once(" is invalid: ") {
        // Cause by cause, since one of them may end in a diff of the object, on lines of its own.
        Some((object, _)) if !causes.is_empty() => {
            let mut said = HashSet::new();
            let causes: Vec<_> = causes
                .iter()
                .map(describe_cause)
                .filter(|cause| said.insert(cause.clone()))
                .collect();
            format!("{object} is invalid: {}", causes.join("; "))
        }
        _ => without_values(status.message.trim()),
    };
    let reason = match status.reason.as_str() {
        "" => http::StatusCode::from_u16(status.code)
            .ok()
            .and_then(|code| code.canonical_reason())
            .unwrap_or("Failure"),
        reason => reason,
    };
    if text.is_empty() {
        format!("{} {reason}", status.code)
    } else {
        format!("{text} ({} {reason})", status.code)
    }
}

fn describe_cause(cause: &StatusCause) -> String {
    let first_line = cause.message.lines().next().unwrap_or_default();
    format!("{}: {}", cause.field, without_values(first_line))
}

pub(crate) fn without_values(message: &str) -> String {
    let mut kept = String::new();
    let mut rest = message;
    let mut chars = rest.chars();
    while let Some(next) = chars.next() {
        match BEFORE_VALUE.iter().find(|marker| rest.starts_with(**marker)) {
            Some(marker) => {
                let (value, after) = split_value(&rest[marker.len()..]);
                kept.push_str(marker);
                kept.push_str(if is_content(value) { "(withheld)" } else { value });
                chars = after.chars();
            }
            None => kept.push(next),
        }
        rest = chars.as_str();
    }
    kept
}

/// A small number or a flag gives nothing away, and is often the whole explanation. A plain word
/// is the start of the explanation, where the server left the value out.
fn is_content(value: &str) -> bool {
    let is_literal = value.contains(['"', '{', '[', '(']) || value.parse::<f64>().is_ok();
    is_literal && value != "\"\"" && value.parse::<i16>().is_err()
}

/// Splits off the word, or the JSON or Go literal, that `text` starts with.
fn split_value(text: &str) -> (&str, &str) {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b':' | b',' | b']' | b'\n' if depth == 0 => return text.split_at(at),
            // Not the space of `map[string]interface {}{..}`.
            b' ' if depth == 0 && !text[at..].starts_with(" {") => return text.split_at(at),
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_go_and_explanations_stay() {
        for (message, expected) in [
            (
                r#"patch: Invalid value: "{\"data\":{\"k\":\"x: y\"}}": bad"#,
                "patch: Invalid value: (withheld): bad",
            ),
            (
                r#"a: Invalid value: map[string]string{"k":"v"}: no"#,
                "a: Invalid value: (withheld): no",
            ),
            (
                r#"[a: Duplicate value: "é", b: Not found: {"x":[1]}]"#,
                "[a: Duplicate value: (withheld), b: Not found: (withheld)]",
            ),
            (
                ".k: expected string, got &value.valueUnstructured{Value:1}",
                ".k: expected string, got (withheld)",
            ),
            (
                "map: map[value:x y] does not contain key: name",
                "map: (withheld) does not contain key: name",
            ),
            (r#"a: Invalid value: []interface {}{"x"}: no"#, "a: Invalid value: (withheld): no"),
            ("spec: Invalid value: min exceeds max", "spec: Invalid value: min exceeds max"),
            ("replicas: Invalid value: -1: too small", "replicas: Invalid value: -1: too small"),
            (r#"a: Invalid value: "cut short"#, "a: Invalid value: (withheld)"),
        ] {
            assert_eq!(without_values(message), expected);
        }
    }

    #[test]
    fn a_diff_of_the_object_goes_and_later_causes_stay() {
        let status = json!({"code": 422, "reason": "Invalid", "message": "Pod \"web\" is invalid: [...]", "details": {"causes": [
            {"field": "spec", "message": "Forbidden: pod updates may not change fields\n- \"password\""},
            {"field": "spec.containers", "message": "Required value"},
        ]}});
        assert_eq!(
            describe(&serde_json::from_value(status).unwrap()),
            "Pod \"web\" is invalid: spec: Forbidden: pod updates may not change fields; spec.containers: Required value (422 Invalid)"
        );
    }
}
