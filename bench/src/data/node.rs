//! A Node of a cloud cluster.

use serde_json::{Value, json};

use super::draw::{Draw, Moment};
use super::managed_fields;

/// How many different images the cluster runs.
const IMAGES: usize = 1500;

/// What a Pod knows of its Node.
pub(super) struct Address {
    pub(super) name: String,
    pub(super) ip: String,
    seed: u64,
}

impl Address {
    pub(super) fn new(seed: u64, index: usize) -> Self {
        let draw = &mut Draw::new(seed, "address", index);
        Self { name: format!("{}-pool-{}-{index}", draw.word(), draw.hex(8)), ip: draw.ip(), seed }
    }
}

/// Each revision is a heartbeat.
pub(super) fn node(draw: &mut Draw, address: &Address, revision: u32) -> Value {
    let created = draw.moment();
    let zone = format!("north-1{}", draw.one_of(&["a", "b", "c"]));
    let cores = draw.one_of(&[4, 8, 16, 32, 64]);
    let resources = |draw: &mut Draw| {
        json!({
            "cpu": cores.to_string(),
            "memory": format!("{}Ki", cores * 4_000_000 - 2 * draw.between(0..=99_999) - 1),
            "ephemeral-storage": "101430961Ki",
            "hugepages-2Mi": "0",
            "pods": "110",
        })
    };
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": address.name,
            "uid": draw.uid(),
            "creationTimestamp": created.plus(0),
            "labels": {
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": address.name,
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": format!("standard-{cores}"),
                "topology.kubernetes.io/region": "north-1",
                "topology.kubernetes.io/zone": zone,
            },
            "annotations": {
                "node.alpha.kubernetes.io/ttl": "30",
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "spec": { "providerID": format!("cloud:///{zone}/i-{}", draw.hex(17)) },
        "status": {
            "addresses": [
                { "type": "InternalIP", "address": address.ip },
                { "type": "Hostname", "address": address.name },
            ],
            "capacity": resources(draw),
            "allocatable": resources(draw),
            "conditions": conditions(created, revision),
            "daemonEndpoints": { "kubeletEndpoint": { "Port": 10250 } },
            "images": draw.several(10..=50, |draw, _| image(address.seed, draw.below(IMAGES))),
            "nodeInfo": {
                "architecture": "amd64",
                "bootID": draw.uid(),
                "containerRuntimeVersion": "containerd://2.1.4",
                "kernelVersion": "6.12.46",
                "kubeProxyVersion": "",
                "kubeletVersion": "v1.34.3",
                "machineID": draw.hex(32),
                "operatingSystem": "linux",
                "osImage": "Debian GNU/Linux 13",
                "systemUUID": draw.uid(),
            },
        },
    });
    managed_fields::record(node, "kubelet", "kubelet")
}

fn conditions(created: Moment, heartbeats: u32) -> [Value; 4] {
    [
        ("MemoryPressure", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
        ("DiskPressure", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        ("PIDPressure", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        ("Ready", "KubeletReady", "kubelet is posting ready status"),
    ]
    .map(|(name, reason, message)| {
        json!({
            "type": name,
            "status": if name == "Ready" { "True" } else { "False" },
            "reason": reason,
            "message": message,
            "lastTransitionTime": created.plus(20),
            "lastHeartbeatTime": created.plus(86_400 + 300 * heartbeats),
        })
    })
}

fn image(seed: u64, index: usize) -> Value {
    let draw = &mut Draw::new(seed, "image", index);
    let repository = draw.repository();
    json!({
        "names": [
            format!("{repository}@sha256:{}", draw.hex(64)),
            format!("{repository}:v{}", draw.version()),
        ],
        "sizeBytes": draw.between(5_000_000..=900_000_000),
    })
}
