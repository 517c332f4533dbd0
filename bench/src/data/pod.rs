//! A running Pod: its workload's template, and what admission, the scheduler and the kubelet add.

use serde_json::{Value, json};

use super::draw::{Draw, Moment, unique_suffix};
use super::managed_fields;
use super::node::Address;
use super::workload::Workload;

/// Each revision is one more restart of the first container.
pub(super) fn pod(
    draw: &mut Draw,
    workload: &Workload,
    node: &Address,
    index: usize,
    revision: u32,
) -> Value {
    let (created, ip) = (draw.moment(), draw.ip());
    let replica_set = format!("{}-{}", workload.name, workload.template_hash);
    let name = format!("{replica_set}-{}", unique_suffix(index));

    let mut metadata = draw.metadata(&name, workload.namespace, created);
    metadata["generateName"] = format!("{replica_set}-").into();
    metadata["generation"] = 1.into();
    metadata["labels"] = workload.labels.clone();
    metadata["labels"]["pod-template-hash"] = workload.template_hash.as_str().into();
    metadata["annotations"] = workload.annotations.clone();
    metadata["annotations"]["cni.projectcalico.org/containerID"] = draw.hex(64).into();
    metadata["annotations"]["cni.projectcalico.org/podIP"] = format!("{ip}/32").into();
    metadata["ownerReferences"] = json!([{
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": replica_set,
        "uid": workload.replica_set_uid,
        "controller": true,
        "blockOwnerDeletion": true,
    }]);

    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": workload.pod_spec,
        "status": status(draw, created, &ip, node),
    });
    // What admission and the scheduler add belongs to no manager.
    let mut pod = managed_fields::record(pod, "kube-controller-manager", "kubelet");
    admit(draw, &mut pod["spec"], node);

    let restarts = draw.one_of(&[0, 0, 0, 0, 0, 0, 0, 0, 1, 3]) + revision;
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let statuses =
        containers.zip(&workload.digests).enumerate().map(|(position, (spec, digest))| {
            let restarts = if position == 0 { restarts } else { 0 };
            container_status(&mut draw.at_revision(restarts), spec, digest, created, restarts)
        });
    pod["status"]["containerStatuses"] = statuses.collect();
    pod
}

fn admit(draw: &mut Draw, spec: &mut Value, node: &Address) {
    let volume = format!("kube-api-access-{}", draw.suffix(5));
    let mount = json!({
        "name": volume,
        "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
        "readOnly": true,
    });
    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        push(&mut container["volumeMounts"], mount.clone());
    }
    let namespace = json!({ "apiVersion": "v1", "fieldPath": "metadata.namespace" });
    let sources = json!([
        { "serviceAccountToken": { "expirationSeconds": 3607, "path": "token" } },
        { "configMap": { "name": "kube-root-ca.crt", "items": [{ "key": "ca.crt", "path": "ca.crt" }] } },
        { "downwardAPI": { "items": [{ "path": "namespace", "fieldRef": namespace }] } },
    ]);
    let projected = json!({ "defaultMode": 420, "sources": sources });
    push(&mut spec["volumes"], json!({ "name": volume, "projected": projected }));

    let toleration = |taint| {
        json!({
            "key": format!("node.kubernetes.io/{taint}"),
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 300,
        })
    };
    spec["tolerations"] = ["not-ready", "unreachable"].map(toleration).into();
    spec["nodeName"] = node.name.as_str().into();
    spec["enableServiceLinks"] = true.into();
    spec["preemptionPolicy"] = "PreemptLowerPriority".into();
    spec["priority"] = 0.into();
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

fn status(draw: &mut Draw, created: Moment, ip: &str, node: &Address) -> Value {
    let ready = draw.between(5..=90);
    let conditions = [
        ("PodReadyToStartContainers", draw.between(1..=4)),
        ("Initialized", 0),
        ("Ready", ready),
        ("ContainersReady", ready),
        ("PodScheduled", 0),
    ]
    .map(|(name, after)| {
        json!({
            "type": name,
            "status": "True",
            "observedGeneration": 1,
            "lastProbeTime": null,
            "lastTransitionTime": created.plus(after),
        })
    });
    json!({
        "observedGeneration": 1,
        "phase": "Running",
        "qosClass": "Burstable",
        "conditions": conditions,
        "containerStatuses": [],
        "hostIP": node.ip,
        "hostIPs": [{ "ip": node.ip }],
        "podIP": ip,
        "podIPs": [{ "ip": ip }],
        "startTime": created.plus(0),
    })
}

fn container_status(
    draw: &mut Draw,
    spec: &Value,
    digest: &str,
    created: Moment,
    restarts: u32,
) -> Value {
    let image = spec["image"].as_str().unwrap_or_default();
    let repository = image.split(':').next().unwrap_or_default();
    let started = 3600 * restarts + draw.between(2..=5);
    let mut status = json!({
        "name": spec["name"],
        "image": image,
        "imageID": format!("{repository}@sha256:{digest}"),
        "containerID": format!("containerd://{}", draw.hex(64)),
        "ready": true,
        "started": true,
        "restartCount": restarts,
        "state": { "running": { "startedAt": created.plus(started) } },
        "lastState": {},
        "resources": spec["resources"],
        "allocatedResources": spec["resources"]["requests"],
        "volumeMounts": spec["volumeMounts"],
    });
    if restarts > 0 {
        let (code, reason) = draw.one_of(&[(1, "Error"), (137, "OOMKilled")]);
        status["lastState"] = json!({ "terminated": {
            "exitCode": code,
            "reason": reason,
            "containerID": format!("containerd://{}", draw.hex(64)),
            "startedAt": created.plus(started - 3600),
            "finishedAt": created.plus(started - 1),
        }});
    }
    status
}
