//! Random requests about a few objects of four kinds.
//!
//! Built-in objects spell out every default, since the in-memory server applies few of them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::raw::{APPLY, JSON_PATCH, MERGE, PLAIN, STRATEGIC};

pub(super) const RESOURCES: [&str; 4] = ["configmaps", "gadgets", "deployments", "pods"];

/// In a body these stand for what each server itself has said about the object.
pub(super) const NEWEST_VERSION: &str = "<newest version>";
pub(super) const OLDER_VERSION: &str = "<older version>";
pub(super) const NEWEST_UID: &str = "<newest uid>";

#[derive(Debug)]
pub(super) struct Operation {
    pub(super) method: &'static str,
    /// `resource/name`, also for a create.
    pub(super) object: String,
    pub(super) path: String,
    pub(super) content_type: &'static str,
    pub(super) body: Value,
}

pub(super) struct Generator(pub(super) Rng);

impl Generator {
    pub(super) fn operation(&mut self) -> Operation {
        let (resource, name) = (self.pick(&RESOURCES), self.pick(&["a", "b"]));
        let object = format!("{resource}/{name}");
        let part = if self.chance(5) { "/status" } else { "" };
        let dry_run = if self.chance(12) { "&dryRun=All" } else { "" };
        let options = format!("?fieldManager={}{dry_run}", self.pick(&["ann", "bob", "cat"]));
        let path = format!("{object}{part}{options}");
        let (method, path, content_type, body) = match self.0.u8(..24) {
            0..2 => ("POST", format!("{resource}{options}"), PLAIN, self.object(resource, name)),
            2..4 => ("PUT", path, PLAIN, self.conditional(resource, name, 1)),
            4..11 => {
                let force = if self.chance(2) { "&force=true" } else { "" };
                ("PATCH", path + force, APPLY, self.conditional(resource, name, 10))
            }
            11..14 => ("PATCH", path, MERGE, self.merge_patch(resource, name)),
            14..17 => ("PATCH", path, STRATEGIC, self.strategic_patch(resource, name)),
            17 => ("PATCH", path, JSON_PATCH, self.json_patch()),
            18 => {
                // Always a new count: asked for the same one, the real server splits the owner's
                // entry in two, and loses one half on the next write.
                let patch = json!({ "spec": { "replicas": self.0.u32(10..100_000) } });
                ("PATCH", format!("{object}/scale{options}"), MERGE, patch)
            }
            19..21 => ("DELETE", object.clone(), PLAIN, self.delete_options()),
            21 => (
                "GET",
                format!("{object}{}", self.pick(&["", "/status", "/scale"])),
                PLAIN,
                Value::Null,
            ),
            _ => {
                let labels = self.pick(&["", "x", "!x", "x%3D1", "x!%3D1,y", "y+in+(1,2)"]);
                let fields = self.pick(&["", "", "metadata.name%3Da", "spec.color!%3D1"]);
                (
                    "GET",
                    format!("{resource}?labelSelector={labels}&fieldSelector={fields}"),
                    PLAIN,
                    Value::Null,
                )
            }
        };
        Operation { method, object, path, content_type, body }
    }

    pub(super) fn object(&mut self, resource: &str, name: &str) -> Value {
        let mut object = match resource {
            "configmaps" => json!({ "apiVersion": "v1", "kind": "ConfigMap", "data": self.map() }),
            "gadgets" => {
                json!({ "apiVersion": "kit.example.com/v1", "kind": "Gadget", "spec": self.gadget_spec() })
            }
            "pods" => {
                // The spec of a Pod may not change, so it depends on the name alone.
                let mut spec = pod_spec(json!([container("main")]));
                spec["enableServiceLinks"] = json!(true);
                spec["priority"] = json!(0);
                spec["preemptionPolicy"] = json!("PreemptLowerPriority");
                spec["tolerations"] = json!([{ "operator": "Exists" }]);
                spec["nodeName"] = json!((name == "b").then_some("node"));
                json!({ "apiVersion": "v1", "kind": "Pod", "spec": spec })
            }
            _ => {
                json!({ "apiVersion": "apps/v1", "kind": "Deployment", "spec": self.deployment_spec() })
            }
        };
        let finalizers = if self.chance(3) {
            self.some(&["example.com/f", "example.com/g"])
        } else {
            Vec::new()
        };
        object["metadata"] = json!({ "name": name, "labels": self.map(), "annotations": self.map(), "finalizers": finalizers });
        match resource {
            "gadgets" | "deployments" => object["status"] = json!({ "replicas": self.0.u8(1..3) }),
            "pods" => object["status"] = json!({ "phase": "Pending", "message": self.digit() }),
            _ => {}
        }
        without_blanks(object)
    }

    /// An object that, once in `odds` times, may name a version or a uid.
    fn conditional(&mut self, resource: &str, name: &str, odds: u8) -> Value {
        let mut object = self.object(resource, name);
        if self.chance(odds) {
            let (field, value) = self.precondition();
            object["metadata"][field] = json!(value);
        }
        object
    }

    fn precondition(&mut self) -> (&'static str, &'static str) {
        match self.0.u8(..6) {
            0 => ("resourceVersion", OLDER_VERSION),
            1 => ("uid", self.pick(&[NEWEST_UID, "another"])),
            _ => ("resourceVersion", NEWEST_VERSION),
        }
    }

    fn gadget_spec(&mut self) -> Value {
        let names = self.some(&["p", "q", "r", "s"]).into_iter();
        let parts = names.map(|name| json!({ "name": name, "size": self.chance(2).then(|| self.0.u8(..2)), "note": self.maybe() }));
        json!({
            "parts": parts.collect::<Vec<_>>(),
            "replicas": self.chance(2).then(|| self.pick(&[1, 1, 2, 2, 3, -1])),
            "color": self.maybe(),
            "tags": self.some(&["t", "u", "v", "w"]),
            "steps": self.some(&["one", "two"]),
            "settings": self.map(),
            "extra": { "free": self.map(), "list": self.some(&["i", "j"]) },
            "unknown": self.chance(20).then_some(true),
        })
    }

    fn deployment_spec(&mut self) -> Value {
        let mut containers = vec![container("main")];
        for name in self.some(&["c", "d", "e"]) {
            let mut container = container(name);
            let variables = self.some(&["A", "B", "C"]).into_iter();
            container["env"] =
                variables.map(|name| json!({ "name": name, "value": self.digit() })).collect();
            container["args"] = json!(self.some(&["-a", "-b"]));
            containers.insert(self.0.usize(..=containers.len()), container);
        }
        json!({
            "replicas": self.0.u8(1..3),
            "selector": { "matchLabels": { "app": "x" } },
            "strategy": { "type": "Recreate" },
            "revisionHistoryLimit": 10,
            "progressDeadlineSeconds": 600,
            "template": { "metadata": { "labels": { "app": "x" }, "annotations": self.map() }, "spec": pod_spec(containers.into()) },
        })
    }

    fn merge_patch(&mut self, resource: &str, name: &str) -> Value {
        let mut patch = if self.chance(2) {
            json!({ "metadata": {} })
        } else {
            self.conditional(resource, name, 4)
        };
        match self.0.u8(..6) {
            0 => patch["metadata"]["labels"] = json!({ "x": self.maybe() }),
            1 => patch["metadata"]["annotations"] = Value::Null,
            2 | 3 => patch["metadata"]["finalizers"] = Value::Null,
            4 if resource == "gadgets" => {
                patch["spec"][self.pick(&["parts", "replicas", "extra"])] = Value::Null
            }
            _ => {}
        }
        patch
    }

    fn strategic_patch(&mut self, resource: &str, name: &str) -> Value {
        let containers = |spec: Value| json!({ "spec": { "template": { "spec": spec } } });
        match self.0.u8(..6) {
            0 => {
                json!({ "metadata": { "$deleteFromPrimitiveList/finalizers": ["example.com/f"] } })
            }
            1 => json!({ "metadata": { "labels": { "$patch": "replace", "y": self.digit() } } }),
            2 if resource == "deployments" => containers(
                json!({ "containers": [{ "name": self.pick(&["c", "d"]), "$patch": "delete" }] }),
            ),
            3 if resource == "deployments" => {
                let order: Vec<_> = self
                    .some(&["main", "c", "d", "e"])
                    .iter()
                    .map(|name| json!({ "name": name }))
                    .collect();
                containers(json!({ "$setElementOrder/containers": order }))
            }
            _ => self.object(resource, name),
        }
    }

    fn json_patch(&mut self) -> Value {
        json!([match self.0.u8(..4) {
            0 => json!({ "op": "test", "path": "/metadata/labels/x", "value": "1" }),
            1 => json!({ "op": "remove", "path": "/metadata/finalizers/0" }),
            2 =>
                json!({ "op": "add", "path": "/metadata/labels/y", "value": self.pick(&["1", "not valid"]) }),
            _ => json!({ "op": "remove", "path": "/metadata/labels" }),
        }])
    }

    fn delete_options(&mut self) -> Value {
        let (field, value) = self.precondition();
        without_blanks(json!({
            "propagationPolicy": "Background",
            "preconditions": self.chance(2).then(|| json!({ field: value })),
            "gracePeriodSeconds": self.chance(2).then(|| self.pick(&[0, 0, 20])),
            "dryRun": self.chance(8).then_some(["All"]),
        }))
    }

    fn map(&mut self) -> Value {
        json!({ "x": self.maybe(), "y": self.maybe() })
    }

    fn maybe(&mut self) -> Option<&'static str> {
        self.chance(2).then(|| self.digit())
    }

    fn digit(&mut self) -> &'static str {
        self.pick(&["1", "1", "2"])
    }

    /// Some of `all`, in any order.
    fn some(&mut self, all: &[&'static str]) -> Vec<&'static str> {
        let mut chosen: Vec<_> = all.iter().copied().filter(|_| self.chance(2)).collect();
        self.0.shuffle(&mut chosen);
        chosen
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    fn chance(&mut self, one_in: u8) -> bool {
        self.0.u8(..one_in) == 0
    }
}

fn container(name: &str) -> Value {
    json!({
        "name": name,
        "image": "image:1",
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    })
}

fn pod_spec(containers: Value) -> Value {
    json!({
        "containers": containers,
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": { "runAsUser": 1 },
        "terminationGracePeriodSeconds": 30,
    })
}

/// `value` without nulls, empty maps and empty lists.
fn without_blanks(value: Value) -> Value {
    let is_blank = |value: &Value| [json!(null), json!({}), json!([])].contains(value);
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| (name, without_blanks(value)));
            fields.filter(|(_, value)| !is_blank(value)).collect()
        }
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        scalar => scalar,
    }
}
