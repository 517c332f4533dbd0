//! One of the two servers, and its replies in a form that can be compared.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, future};
use serde_json::{Value, json};

use super::operations::{NEWEST_UID, NEWEST_VERSION, OLDER_VERSION, Operation};
use crate::raw::{PLAIN, Server, version};

pub(super) struct Side {
    pub(super) server: Server,
    start: String,
    objects: HashMap<String, History>,
    /// Versions and uids can only be compared by the order in which they first appear.
    ordinals: HashMap<String, usize>,
    /// The real server gives some writes a new version though they only move a time in
    /// `managedFields`, depending on the second in which they land. Such a version counts as the one
    /// before. The in-memory server gets no such allowance.
    idle_versions: Option<HashMap<String, String>>,
}

#[derive(Default)]
struct History {
    versions: Vec<String>,
    uid: String,
    content: Value,
}

impl Side {
    pub(super) async fn new(server: Server, is_real: bool) -> Self {
        let start = version(&server.get("configmaps").await.1).to_owned();
        let (objects, ordinals) = Default::default();
        Self { server, start, objects, ordinals, idle_versions: is_real.then(HashMap::new) }
    }

    /// The status, the reply, and the object afterwards.
    pub(super) async fn perform(&mut self, operation: &Operation) -> Value {
        let history = self.objects.entry(operation.object.clone()).or_default();
        let version = |age| history.versions.iter().rev().nth(age).map_or("1", String::as_str);
        let body = operation.body.to_string().replace(NEWEST_UID, &history.uid);
        let body = body.replace(NEWEST_VERSION, version(0)).replace(OLDER_VERSION, version(1));
        let Operation { method, path, content_type, .. } = operation;
        let (status, mut reply) =
            self.server.send(method, path, content_type, &body.parse().unwrap()).await;

        if status >= 400 {
            let causes = reply["details"]["causes"].as_array().into_iter().flatten();
            let conflicts = causes.filter(|cause| cause["reason"] == "FieldManagerConflict");
            let conflicts: BTreeSet<_> =
                conflicts.map(|cause| cause["field"].to_string()).collect();
            let reason = reply["reason"].as_str().unwrap_or_default();
            return json!({ "status": status, "reason": reason, "conflicts": conflicts });
        }
        if reply["items"].is_array() {
            reply["metadata"].take();
        }
        let stored = self.read(&operation.object).await;
        let mut outcome = json!({ "status": status, "reply": reply, "stored": stored });
        self.make_comparable(&mut outcome);
        outcome
    }

    async fn read(&mut self, object: &str) -> Option<Value> {
        let (200, stored) = self.server.get(object).await else { return None };
        let mut content = stored.clone();
        content["metadata"]["resourceVersion"].take();
        self.make_comparable(&mut content);

        let (history, current) = (self.objects.get_mut(object)?, version(&stored).to_owned());
        if history.versions.last() != Some(&current) {
            if let (Some(idle), true) = (&mut self.idle_versions, content == history.content) {
                let before = history.versions.pop()?;
                idle.insert(current.clone(), idle.get(&before).cloned().unwrap_or(before));
            }
            history.versions.push(current);
        }
        (history.uid, history.content) = (stored["metadata"]["uid"].as_str()?.into(), content);
        Some(stored)
    }

    /// All that a watch with a selector sees from the start, up to the creation of `last`.
    pub(super) async fn events(&mut self, resource: &str, last: &Value) -> Value {
        assert_eq!(self.server.send("POST", resource, PLAIN, last).await.0, 201);
        let path = format!("{resource}?labelSelector=x!%3D2&resourceVersion={}", self.start);
        let is_before_last = |event: &Value| event["object"]["metadata"]["name"] != "last";
        let events =
            self.server.watch(&path).await.take_while(|it| future::ready(is_before_last(it)));
        let mut events: Vec<_> = events.collect().await;
        events.retain(|it| {
            !self.idle_versions.iter().any(|idle| idle.contains_key(version(&it["object"])))
        });
        let mut events = Value::Array(events);
        self.make_comparable(&mut events);
        events
    }

    fn make_comparable(&mut self, value: &mut Value) {
        if let Value::Array(items) = value {
            items.iter_mut().for_each(|item| self.make_comparable(item));
        }
        let Value::Object(fields) = value else { return };
        // The manual lists it among the things that are not modelled.
        fields.remove("qosClass");
        fields.remove("time");
        for (name, value) in fields {
            self.make_comparable(value);
            match (name.as_str(), &mut *value) {
                ("resourceVersion" | "uid", Value::String(id)) => {
                    let id =
                        self.idle_versions.as_ref().and_then(|idle| idle.get(id)).unwrap_or(id);
                    let next = self.ordinals.len();
                    *value = json!(self.ordinals.entry(id.clone()).or_insert(next));
                }
                ("creationTimestamp" | "deletionTimestamp", _) => *value = json!("<time>"),
                // Their order goes by time.
                ("managedFields", Value::Array(entries)) => entries.sort_by_key(|entry| {
                    json!([entry["manager"], entry["operation"], entry["subresource"]]).to_string()
                }),
                _ => {}
            }
        }
    }
}
