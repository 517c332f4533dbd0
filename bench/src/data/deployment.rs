//! A Deployment that has rolled out.

use serde_json::{Value, json};

use super::draw::Draw;
use super::managed_fields;
use super::workload::Workload;

/// Each revision scales it up by one.
pub(super) fn deployment(draw: &mut Draw, workload: &Workload, revision: u32) -> Value {
    let rollouts = draw.between(1..=80);
    let (generation, replicas) = (rollouts + revision, draw.between(1..=40) + revision);

    let mut metadata = draw.metadata(&workload.name, workload.namespace, workload.created);
    metadata["generation"] = generation.into();
    metadata["labels"] = workload.labels.clone();
    metadata["annotations"] = json!({
        "deployment.kubernetes.io/revision": rollouts.to_string(),
        "meta.helm.sh/release-name": workload.name,
        "meta.helm.sh/release-namespace": workload.namespace,
    });

    let progressed = format!(
        "ReplicaSet \"{}-{}\" has successfully progressed.",
        workload.name, workload.template_hash
    );
    let conditions = [
        ("Available", "MinimumReplicasAvailable", "Deployment has minimum availability."),
        ("Progressing", "NewReplicaSetAvailable", &progressed),
    ]
    .map(|(name, reason, message)| {
        json!({
            "type": name,
            "status": "True",
            "reason": reason,
            "message": message,
            "lastTransitionTime": workload.created.plus(draw.between(10..=600)),
            "lastUpdateTime": workload.created.plus(draw.between(600..=900_000)),
        })
    });

    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            "replicas": replicas,
            "progressDeadlineSeconds": 600,
            "revisionHistoryLimit": 10,
            "selector": { "matchLabels": { "app": workload.name } },
            "strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": { "maxSurge": "25%", "maxUnavailable": "25%" },
            },
            "template": {
                "metadata": { "labels": workload.labels, "annotations": workload.annotations },
                "spec": workload.pod_spec,
            },
        },
        "status": {
            "observedGeneration": generation,
            "replicas": replicas,
            "readyReplicas": replicas,
            "updatedReplicas": replicas,
            "availableReplicas": replicas,
            "conditions": conditions,
        },
    });
    managed_fields::record(deployment, "helm", "kube-controller-manager")
}
