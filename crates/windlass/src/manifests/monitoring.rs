//! What lets Prometheus and Grafana see the operator.

use serde_json::{Value, json};

use super::options::Exposure;
use super::{Install, dashboard, rbac};

impl Exposure {
    pub(super) fn port(self) -> Option<u16> {
        match self {
            Self::Https => Some(8443),
            Self::Http => Some(8080),
            Self::Off => None,
        }
    }
}

pub(super) fn objects(install: &Install<'_>) -> Vec<Value> {
    let Some(port) = install.metrics().port() else { return Vec::new() };
    let service = format!("{}-metrics", install.name);
    let mut objects = vec![install.service(&service, "metrics", port)];
    let mut endpoint = json!({"port": "metrics", "path": "/metrics"});

    if install.metrics() == Exposure::Https {
        let name = match install.options.namespaced {
            true => install.unique("metrics-reader"),
            false => format!("{service}-reader"),
        };
        let reader = json!({"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]});
        objects.push(install.cluster_object(rbac::API_VERSION, "ClusterRole", &name, reader));
        endpoint["scheme"] = "https".into();
        endpoint["bearerTokenFile"] = "/var/run/secrets/kubernetes.io/serviceaccount/token".into();
        // Each replica signs its own certificate.
        endpoint["tlsConfig"] = json!({"insecureSkipVerify": true});
    }
    if install.options.service_monitor {
        let selector = json!({"matchLabels": objects[0]["metadata"]["labels"]});
        let monitor = json!({"spec": {"selector": selector, "endpoints": [endpoint]}});
        let api_version = "monitoring.coreos.com/v1";
        objects.push(install.object(api_version, "ServiceMonitor", install.name, monitor));
    }
    if install.options.dashboard {
        // Grafana's sidecar loads the ConfigMaps that have this label.
        let map = json!({
            "metadata": {"labels": {"grafana_dashboard": "1"}},
            "data": {format!("{}.json", install.name): dashboard::of(install.name, &service).to_string()},
        });
        objects.push(install.object(
            "v1",
            "ConfigMap",
            &format!("{}-dashboard", install.name),
            map,
        ));
    }
    objects
}
