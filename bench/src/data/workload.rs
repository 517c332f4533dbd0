//! An application: what its Deployment says, and so what its Pods have in common.

use serde_json::{Value, json};

use super::draw::{Draw, Moment};

pub(super) struct Workload {
    pub(super) name: String,
    pub(super) namespace: &'static str,
    pub(super) created: Moment,
    pub(super) template_hash: String,
    pub(super) replica_set_uid: String,
    pub(super) labels: Value,
    pub(super) annotations: Value,
    pub(super) pod_spec: Value,
    /// The digest of each container's image.
    pub(super) digests: Vec<String>,
}

impl Workload {
    pub(super) fn new(seed: u64, index: usize) -> Self {
        let draw = &mut Draw::new(seed, "workload", index);
        let name = draw.name(index);
        let volumes = draw.several(0..=3, volume);
        let container_count = draw.one_of(&[1, 1, 1, 2, 2, 3]);
        let containers = draw.several(container_count..=container_count, |draw, position| {
            container(draw, position, &volumes)
        });
        Self {
            namespace: draw.namespace(),
            created: draw.moment(),
            template_hash: draw.suffix(10),
            replica_set_uid: draw.uid(),
            labels: labels(draw, &name),
            annotations: annotations(draw),
            digests: containers.iter().map(|_| draw.hex(64)).collect(),
            pod_spec: pod_spec(draw, &name, containers, volumes),
            name,
        }
    }
}

fn labels(draw: &mut Draw, name: &str) -> Value {
    let mut labels = json!({
        "app": name,
        "team": draw.word(),
        "tier": draw.one_of(&["frontend", "backend", "data", "batch"]),
    });
    if draw.percent(60) {
        labels["app.kubernetes.io/name"] = name.into();
        labels["app.kubernetes.io/version"] = draw.version().into();
        labels["app.kubernetes.io/managed-by"] = "Helm".into();
    }
    labels
}

fn annotations(draw: &mut Draw) -> Value {
    let mut annotations = json!({ "kubectl.kubernetes.io/restartedAt": draw.moment().plus(0) });
    if draw.percent(50) {
        annotations["prometheus.io/scrape"] = "true".into();
        annotations["prometheus.io/port"] = draw.between(9000..=9999).to_string().into();
    }
    if draw.percent(40) {
        annotations["checksum/config"] = draw.hex(64).into();
    }
    annotations
}

fn pod_spec(draw: &mut Draw, name: &str, containers: Vec<Value>, volumes: Vec<Value>) -> Value {
    let mut spec = json!({
        "containers": containers,
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "serviceAccount": name,
        "serviceAccountName": name,
        "terminationGracePeriodSeconds": draw.one_of(&[30, 30, 60, 120]),
    });
    if !volumes.is_empty() {
        spec["volumes"] = volumes.into();
    }
    if draw.percent(50) {
        let user = draw.between(1000..=65_534);
        spec["securityContext"] =
            json!({ "runAsNonRoot": true, "runAsUser": user, "fsGroup": user });
    }
    if draw.percent(30) {
        spec["nodeSelector"] = json!({ "example.com/pool": draw.word() });
    }
    if draw.percent(25) {
        let term = json!({
            "labelSelector": { "matchLabels": { "app": name } },
            "topologyKey": "kubernetes.io/hostname",
        });
        spec["affinity"] = json!({ "podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 100, "podAffinityTerm": term }],
        }});
    }
    spec
}

fn volume(draw: &mut Draw, position: u32) -> Value {
    let (name, source) = (format!("{}-{position}", draw.word()), draw.words(2..=3, "-"));
    match draw.below(4) {
        0 => json!({ "name": name, "configMap": { "name": source, "defaultMode": 420 } }),
        1 => json!({ "name": name, "secret": { "secretName": source, "defaultMode": 420 } }),
        2 => json!({ "name": name, "persistentVolumeClaim": { "claimName": source } }),
        _ => json!({ "name": name, "emptyDir": {} }),
    }
}

fn container(draw: &mut Draw, position: u32, volumes: &[Value]) -> Value {
    let is_main = position == 0;
    let port = 8000 + 100 * position + draw.between(0..=99);
    let mounts: Vec<_> = volumes
        .iter()
        .filter(|_| is_main)
        .map(|volume| {
            let name = volume["name"].as_str().unwrap_or_default();
            json!({ "name": name, "mountPath": format!("/var/{}/{name}", draw.word()) })
        })
        .collect();
    let memory = draw.one_of(&[32, 64, 128, 256, 384]);
    let mut container = json!({
        "name": format!("{}-{position}", draw.word()),
        "image": format!("{}:v{}", draw.repository(), draw.version()),
        "imagePullPolicy": draw.one_of(&["IfNotPresent", "Always"]),
        "env": draw.several(if is_main { 3..=14 } else { 1..=4 }, variable),
        "ports": [{ "name": format!("http-{position}"), "containerPort": port, "protocol": "TCP" }],
        "resources": {
            "requests": {
                "cpu": format!("{}m", 10 * draw.between(1..=90)),
                "memory": format!("{memory}Mi"),
            },
            "limits": { "memory": format!("{}Mi", 2 * memory) },
        },
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    });
    if !mounts.is_empty() {
        container["volumeMounts"] = mounts.into();
    }
    if draw.percent(50) {
        let flag = |draw: &mut Draw, _| format!("--{}={}", draw.words(1..=2, "-"), setting(draw));
        container["args"] = draw.several(1..=5, flag).into();
    }
    for (name, chance) in [("readinessProbe", 90), ("livenessProbe", 60), ("startupProbe", 15)] {
        if is_main && draw.percent(chance) {
            container[name] = probe(draw, port);
        }
    }
    if draw.percent(40) {
        container["securityContext"] = json!({
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": draw.percent(50),
            "capabilities": { "drop": ["ALL"] },
        });
    }
    container
}

fn variable(draw: &mut Draw, position: u32) -> Value {
    let name = format!("{}_{position}", draw.words(1..=3, "_").to_uppercase());
    let source = match draw.below(10) {
        0 => json!({ "secretKeyRef": { "name": draw.words(2..=2, "-"), "key": draw.word() } }),
        1 => json!({ "configMapKeyRef": { "name": draw.words(2..=2, "-"), "key": draw.word() } }),
        2 => {
            let path = draw.one_of(&["metadata.name", "metadata.namespace", "status.podIP"]);
            json!({ "fieldRef": { "apiVersion": "v1", "fieldPath": path } })
        }
        _ => return json!({ "name": name, "value": setting(draw) }),
    };
    json!({ "name": name, "valueFrom": source })
}

/// A value such as a flag, a variable or a line of configuration has.
pub(super) fn setting(draw: &mut Draw) -> String {
    match draw.below(5) {
        0 => draw.one_of(&["true", "false", "info", "debug", "production"]).to_owned(),
        1 => draw.between(1..=60_000).to_string(),
        2 => {
            format!("http://{}.{}.svc.cluster.local:8080", draw.words(1..=2, "-"), draw.namespace())
        }
        3 => draw.hex(16),
        _ => draw.words(1..=4, ","),
    }
}

fn probe(draw: &mut Draw, port: u32) -> Value {
    let mut probe = json!({
        "initialDelaySeconds": draw.between(1..=30),
        "periodSeconds": draw.one_of(&[5, 10, 30]),
        "timeoutSeconds": draw.between(1..=5),
        "successThreshold": 1,
        "failureThreshold": draw.between(3..=10),
    });
    if draw.percent(75) {
        let path = draw.one_of(&["/healthz", "/ready", "/actuator/health", "/-/healthy"]);
        probe["httpGet"] = json!({ "path": path, "port": port, "scheme": "HTTP" });
    } else {
        probe["tcpSocket"] = json!({ "port": port });
    }
    probe
}
