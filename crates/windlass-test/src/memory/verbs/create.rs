//! Creates objects.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Answer, Call};
use crate::intercept::Verb;
use crate::memory::errors::Cause;
use crate::memory::kind::{DEFINITIONS, Kind, NAMESPACES};
use crate::memory::object::{Object, text};
use crate::memory::store::{Key, Store};
use crate::memory::validate::validate;
use crate::status::Status;

/// The characters of a generated name's end, which spell no word.
const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const MAX_PREFIX: usize = 58;

impl Store {
    pub(super) fn post(&mut self, call: &Call) -> Answer {
        let mut object = call.decode(call.body()?)?;
        self.writer(call).record_update(None, &mut object);
        self.create(call, object)
    }

    /// Stores a decoded object whose field ownership is recorded.
    pub(super) fn create(&mut self, call: &Call, mut object: Value) -> Answer {
        let (kind, namespace) = (&call.kind, &call.target().namespace);
        self.admit(call, object.meta("name"))?;
        if object.meta("name").is_empty() && !object.meta("generateName").is_empty() {
            let name = self.unused_name(call, object.meta("generateName"));
            object.set_meta("name", name);
        }
        object.set_meta("uid", self.uid());
        object.set_meta("creationTimestamp", self.timestamp(0));
        object.set_meta("deletionTimestamp", Value::Null);
        object.set_meta("deletionGracePeriodSeconds", Value::Null);
        if kind.counts_generations() {
            object.set_meta("generation", 1);
        }
        if kind.has_subresource("status") && !kind.is("Node") {
            object.remove("status");
            kind.schema().normalize(&mut object);
        }
        initialize(kind, &mut object);
        validate(kind, None, &object)?;

        let key = Key::new(kind.storage(), namespace, object.meta("name"));
        let has_version = !matches!(object.meta("resourceVersion"), "" | "0");
        if has_version && call.target().verb == Verb::Create && !call.is_dry_run() {
            let status =
                Status::new(500, "resourceVersion should not be set on objects to be created");
            return Err(Status { reason: "", ..status });
        }
        if self.objects.contains_key(&key) {
            return Err(Status::already_exists(kind, &key.name));
        }
        Ok((201, if call.is_dry_run() { object } else { self.put(&key, object) }))
    }

    /// Refuses a new object whose namespace or definition is missing or on its way out.
    fn admit(&self, call: &Call, name: &str) -> Result<(), Status> {
        let (kind, namespace) = (&call.kind, &call.target().namespace);
        if self
            .objects
            .get(&Key::new(DEFINITIONS, "", &kind.resource()))
            .is_some_and(|crd| crd.is_deleting())
        {
            return Err(Status::forbidden(
                kind,
                name,
                "create not allowed while custom resource definition is terminating",
            ));
        }
        match self.objects.get(&Key::new(NAMESPACES, "", namespace)) {
            None if kind.namespaced => {
                let mut status = Status::new(404, format!("namespaces {namespace:?} not found"));
                status.details = json!({ "name": namespace, "kind": NAMESPACES });
                Err(status)
            }
            Some(found) if found.is_deleting() => {
                let why = format!(
                    "unable to create new content in namespace {namespace} because it is being terminated"
                );
                let cause = Cause {
                    field: "metadata.namespace".into(),
                    reason: "NamespaceTerminating",
                    message: why.clone(),
                };
                Err(Status::forbidden(kind, name, why).because(&[cause]))
            }
            _ => Ok(()),
        }
    }

    fn unused_name(&mut self, call: &Call, prefix: &str) -> String {
        let mut key = call.key();
        loop {
            let end =
                (0..5).map(|_| char::from(NAME_ALPHABET[self.random.usize(..NAME_ALPHABET.len())]));
            key.name = prefix.chars().take(MAX_PREFIX).chain(end).collect();
            if !self.objects.contains_key(&key) {
                return key.name;
            }
        }
    }

    fn uid(&mut self) -> String {
        let mut digit = || self.random.digit(16);
        "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx"
            .chars()
            .map(|c| if c == 'x' { digit() } else { c })
            .collect()
    }
}

/// What the server itself puts into a new object.
fn initialize(kind: &Kind, object: &mut Value) {
    if kind.is("Pod PersistentVolumeClaim PersistentVolume") {
        object["status"] = json!({ "phase": "Pending" });
    } else if kind.is("Namespace") {
        object["status"] = json!({ "phase": "Active" });
        object["spec"] = json!({ "finalizers": ["kubernetes"] });
        convert_on_arrival(kind, object);
    } else if kind.is("CustomResourceDefinition") {
        let holds = |condition| json!({ "type": condition, "status": "True" });
        let conditions = [holds("NamesAccepted"), holds("Established")];
        object["status"] =
            json!({ "acceptedNames": object["spec"]["names"], "conditions": conditions });
    }
}

/// What the server changes in every object of a kind while it decodes it.
pub(super) fn convert_on_arrival(kind: &Kind, object: &mut Value) {
    if kind.is("Namespace") && !object.meta("name").is_empty() {
        object["metadata"]["labels"]["kubernetes.io/metadata.name"] = json!(object.meta("name"));
    }
    if kind.is("Secret") {
        if let Some(Value::Object(plain)) = object.remove("stringData") {
            for (name, value) in plain {
                object["data"][name] = json!(BASE64_STANDARD.encode(text(&value)));
            }
        }
        if text(&object["type"]).is_empty() {
            object["type"] = json!("Opaque");
        }
    }
}
