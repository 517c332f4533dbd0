//! Records for unit tests.

use std::sync::Arc;

use serde_json::json;
use windlass_wire::Encoding;

use super::codec::{Home, Retention};
use super::{Budget, Form, Intake, Record};
use crate::{Gauge, Key, Kind};

/// Takes in ConfigMaps, with `budget` bytes for decoded ones.
pub(crate) fn intake(budget: usize) -> Intake {
    let retention = Retention::Within(Arc::new(Budget::new(budget)));
    let home = Some(Home { retention, undecodable: Gauge::default() });
    Intake { home, ..Intake::plain(&Kind::new("v1", "ConfigMap"), false) }
}

/// One state of a ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sample {
    pub(crate) name: u32,
    pub(crate) uid: u64,
    pub(crate) version: u64,
    pub(crate) generation: i64,
    /// The value of the label `colour`.
    pub(crate) colour: u8,
    /// The value of the annotation `note`.
    pub(crate) note: u8,
    /// The uid of the controller.
    pub(crate) owner: u8,
}

impl Sample {
    pub(crate) fn new(name: u32, version: u64) -> Self {
        Self { name, uid: name.into(), version, generation: 1, colour: 0, note: 0, owner: 0 }
    }

    pub(crate) fn key(name: u32) -> Key {
        Key::new(format!("ns{}", name % 2), format!("n{name}"))
    }

    pub(crate) fn record(self, intake: &Intake) -> Arc<Record> {
        let (key, owner) = (Self::key(self.name), self.owner.to_string());
        let object = json!({"metadata": {
            "namespace": key.namespace(),
            "name": key.name(),
            "uid": self.uid.to_string(),
            "resourceVersion": self.version.to_string(),
            "generation": self.generation,
            "labels": {"colour": self.colour.to_string()},
            "annotations": {"note": self.note.to_string()},
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Node", "name": owner, "uid": owner, "controller": true}
            ],
        }});
        intake.open(Form::Json, Encoding::Json).reply(object.to_string().as_bytes()).unwrap()
    }
}
