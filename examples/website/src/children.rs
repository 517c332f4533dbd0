//! The objects that make up a Website. Each states only the fields that the operator cares about.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::core::ObjectMeta;
use serde_json::{Result, Value, from_value, json};
use windlass::Object;

use crate::Website;

const IMAGE: &str = "nginxinc/nginx-unprivileged:1.29";
const HTTP_PORT: u16 = 8080;

pub(crate) fn config_map(site: &Website) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta { name: Some(site.name().into()), ..Default::default() },
        data: Some([("index.html".into(), site.spec.html.clone())].into()),
        ..Default::default()
    }
}

pub(crate) fn deployment(site: &Website) -> Result<Deployment> {
    from_value(json!({
        "metadata": {"name": site.name()},
        "spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": pod_labels(site)},
            "template": {
                "metadata": {"labels": pod_labels(site)},
                "spec": {
                    "containers": [{
                        "name": "nginx",
                        "image": IMAGE,
                        "volumeMounts": [{"name": "page", "mountPath": "/usr/share/nginx/html"}],
                    }],
                    "volumes": [{"name": "page", "configMap": {"name": site.name()}}],
                },
            },
        },
    }))
}

pub(crate) fn service(site: &Website, port: u16) -> Result<Service> {
    from_value(json!({
        "metadata": {"name": site.name()},
        "spec": {"selector": pod_labels(site), "ports": [{"port": port, "targetPort": HTTP_PORT}]},
    }))
}

fn pod_labels(site: &Website) -> Value {
    json!({"demo.example.com/website": site.name()})
}
