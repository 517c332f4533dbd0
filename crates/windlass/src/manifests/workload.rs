//! The Deployment that runs the operator.

use serde_json::{Value, json};

use super::Install;
use super::options::Exposure;
use super::webhooks::{self, Webhooks};

const PROBE_PORT: u16 = 8081;
const MEMORY_REQUEST_MI: u32 = 64;
/// The user of the scaffold's image, and of the usual distroless ones.
const USER: u32 = 65532;
const CERTIFICATE_FOLDER: &str = "/run/webhook-certificate";

pub(super) fn objects(install: &Install<'_>, webhooks: Option<&Webhooks>) -> Vec<Value> {
    let selector = json!({"matchLabels": install.labels()});
    let mut pod = json!({
        "serviceAccountName": install.name,
        "terminationGracePeriodSeconds": install.operator.shutdown.as_secs_f64().ceil() as u64,
        // A Service called `windlass` would otherwise set variables that pass for flags.
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector,
        }],
        "containers": [container(install, webhooks)],
    });
    if let Some(Webhooks { secret, .. }) = webhooks.filter(|_| install.options.cert_manager) {
        let name = "webhook-certificate";
        pod["volumes"] = json!([{"name": name, "secret": {"secretName": secret}}]);
        pod["containers"][0]["volumeMounts"] =
            json!([{"name": name, "mountPath": CERTIFICATE_FOLDER, "readOnly": true}]);
    }
    let deployment = json!({"spec": {
        "replicas": install.options.replicas,
        "selector": selector,
        "template": {"metadata": {"labels": install.labels()}, "spec": pod},
    }});
    let mut objects = vec![install.object("apps/v1", "Deployment", install.name, deployment)];
    // While no replica serves its webhooks, the writes that they guard fail.
    if webhooks.is_some() {
        let budget = json!({"spec": {
            "selector": selector,
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }});
        objects.push(install.object("policy/v1", "PodDisruptionBudget", install.name, budget));
    }
    objects
}

fn container(install: &Install<'_>, webhooks: Option<&Webhooks>) -> Value {
    let options = install.options;
    let mut ports = vec![("probes", PROBE_PORT)];
    ports.extend(install.metrics().port().map(|port| ("metrics", port)));
    ports.extend(webhooks.map(|_| ("webhook", webhooks::PORT)));
    let ports = ports.iter().map(|(name, port)| json!({"name": name, "containerPort": port}));
    let [liveness, readiness] = &install.operator.probe_paths;
    // A check of the user's may take 5 s.
    let probe = |path: &str, period: u32| json!({"httpGet": {"path": path, "port": "probes"}, "periodSeconds": period, "timeoutSeconds": 6});
    json!({
        "name": "manager",
        "image": options.image.clone().unwrap_or_else(|| format!("{}:dev", install.name)),
        "args": arguments(install, webhooks),
        "env": [{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
        "ports": Vec::from_iter(ports),
        "livenessProbe": probe(liveness, 20),
        "readinessProbe": probe(readiness, 5),
        // With a CPU limit, throttling could cost the leader its Lease.
        "resources": {
            "requests": {"cpu": "10m", "memory": format!("{}Mi", MEMORY_REQUEST_MI.min(options.memory))},
            "limits": {"memory": format!("{}Mi", options.memory)},
        },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// Ours, and then the user's, since the last of a repeated flag counts.
fn arguments(install: &Install<'_>, webhooks: Option<&Webhooks>) -> Vec<String> {
    let mut arguments =
        vec!["--leader-elect".to_owned(), format!("--health-probe-bind-address=:{PROBE_PORT}")];
    if install.options.sharded {
        arguments.push("--sharded".to_owned());
    }
    if let Some(port) = install.metrics().port() {
        arguments.push(format!("--metrics-bind-address=:{port}"));
        arguments.push(format!("--metrics-secure={}", install.metrics() == Exposure::Https));
    }
    if install.options.namespaced {
        arguments.push("--watch-namespaces=$(POD_NAMESPACE)".to_owned());
    }
    if let Some(webhooks) = webhooks {
        arguments.extend(webhooks.arguments.iter().cloned());
        if install.options.cert_manager {
            arguments.push(format!("--webhook-cert-path={CERTIFICATE_FOLDER}"));
        }
    }
    // The kubelet expands `$(NAME)`, and turns `$$` back into `$`.
    arguments.extend(install.options.arguments.iter().map(|argument| argument.replace('$', "$$")));
    arguments
}
