//! The content of a cluster, without what differs from run to run anyway.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::MemoryServer;
use crate::memory::label;
use crate::memory::object::Object;

/// The length of the random end of a generated name.
const SUFFIX: usize = 5;

/// Objects by label. Those with generated names share one.
pub(super) struct State(BTreeMap<String, Vec<Value>>);

impl State {
    pub(super) fn of(server: &MemoryServer, ignored: &[String]) -> Self {
        let mut objects = server.objects();
        objects.retain(|object| object["kind"] != "Event");
        let mut stand_ins = Vec::new();
        for object in &objects {
            let (name, prefix) = (object.meta("name"), object.meta("generateName"));
            let stem = name.get(..name.len().saturating_sub(SUFFIX)).unwrap_or_default();
            if !stem.is_empty() && prefix.starts_with(stem) {
                stand_ins.push((name, format!("{stem}*")));
            }
            stand_ins.push((object.meta("uid"), "<uid>".into()));
        }

        let mut state = BTreeMap::<_, Vec<_>>::new();
        for object in &objects {
            let mut object = Value::clone(object);
            for field in ["managedFields", "generation"] {
                object.set_meta(field, Value::Null);
            }
            for pointer in ignored {
                object.pointer_mut(pointer).map(Value::take);
            }
            let object = blur(object, &stand_ins);
            state.entry(label(&object)).or_default().push(object);
        }
        Self(state)
    }

    /// In words, which name fields and never values: an object may be a Secret.
    pub(super) fn differences_from(mut self, expected: &Self) -> Vec<String> {
        let mut differences = Vec::new();
        for (label, wanted) in &expected.0 {
            let mut found = self.0.remove(label).unwrap_or_default();
            if found.len() != wanted.len() {
                differences.push(format!("{label}: {} in place of {}", found.len(), wanted.len()));
                continue;
            }
            let unmatched = wanted.iter().filter(|wanted| {
                found.iter().position(|it| it == *wanted).map(|at| found.remove(at)).is_none()
            });
            if let Some(wanted) = unmatched.collect::<Vec<_>>().first() {
                let steps = json_patch::diff(wanted, &found[0]);
                let paths: Vec<_> = steps.iter().map(|step| step.path().as_str()).collect();
                differences.push(format!("{label} differs at {}", paths.join(", ")));
            }
        }
        differences.extend(
            self.0.iter().map(|(label, found)| format!("{label}: {} in place of 0", found.len())),
        );
        differences
    }
}

/// `value` with every time, version, uid and generated name replaced, wherever it was copied to.
fn blur(value: Value, stand_ins: &[(&str, String)]) -> Value {
    let blur_text =
        |text: String| stand_ins.iter().fold(text, |text, (from, to)| text.replace(from, to));
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => json!("<time>"),
        Value::String(text) => blur_text(text).into(),
        Value::Array(items) => items.into_iter().map(|item| blur(item, stand_ins)).collect(),
        Value::Object(mut fields) => {
            fields.remove("resourceVersion");
            fields
                .into_iter()
                .map(|(name, value)| (blur_text(name), blur(value, stand_ins)))
                .collect()
        }
        other => other,
    }
}
