//! kubebuilder's Grafana dashboard, on a real Prometheus that scrapes the `widget` example.

use std::net::SocketAddr;
use std::path::Path;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::process::Command;
use widget::{Widget, WidgetSpec};
use windlass_behaviour::{ANY_PORT, Stage, get, may_get_metrics, token_of};
use windlass_test::eventually;

use super::process::{Process, REPLICA};

/// The query of every panel.
fn queries(dashboard: &Value) -> Vec<String> {
    match dashboard {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => match fields.get("expr").and_then(Value::as_str) {
            Some(query) => vec![query.replace("$job", "widget").replace("$namespace", "system")],
            None => fields.values().flat_map(queries).collect(),
        },
        _ => Vec::new(),
    }
}

async fn has_data(prometheus: SocketAddr, query: &str) -> bool {
    let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
    let (_, reply) = get(prometheus, &format!("/api/v1/query?query={query}")).await;
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    reply["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN")
}

#[tokio::test]
#[ignore = "needs Prometheus, and kubebuilder's dashboard at KUBEBUILDER_DASHBOARD"]
async fn every_query_of_kubebuilders_dashboard_returns_data() {
    let dashboard = std::env::var("KUBEBUILDER_DASHBOARD").expect("KUBEBUILDER_DASHBOARD is set");
    let queries = queries(&serde_json::from_slice(&std::fs::read(dashboard).unwrap()).unwrap());
    assert!(queries.len() >= 13, "{queries:?}");

    let stage = Stage::new().await;
    stage.plane.install_crd::<Widget>().await;
    let account = stage.plane.service_account(&stage.namespace, "prometheus").await;
    stage.plane.grant(&account, [may_get_metrics()]).await;
    let mut widget = Command::new(Path::new(REPLICA).with_file_name("widget"));
    widget.args(["--metrics-bind-address", ANY_PORT, "--kubeconfig"]).arg(stage.plane.kubeconfig());
    let widget = Process::spawn(&mut widget);

    let folder = tempfile::tempdir().unwrap();
    let labels = json!({ "namespace": "system", "pod": "widget-0" });
    let job = json!({
        "job_name": "widget",
        "scrape_interval": "1s",
        "scheme": "https",
        "tls_config": { "insecure_skip_verify": true },
        "authorization": { "credentials": token_of(&account).await },
        "static_configs": [{ "targets": [widget.address_of("metrics").await], "labels": labels }],
    });
    let config = json!({ "scrape_configs": [job] }).to_string();
    std::fs::write(folder.path().join("config.yml"), config).unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=config.yml", "--storage.tsdb.path=data", "--log.format=json"]);
    prometheus.args(["--web.listen-address", ANY_PORT]).current_dir(&folder);
    let prometheus = Process::spawn(&mut prometheus);
    let listening: Value = serde_json::from_str(&prometheus.logs("Listening on").await).unwrap();
    let address = listening["address"].as_str().unwrap().parse().unwrap();

    // Quantiles of a rate have a value only while there is work.
    let mut replicas = [1, 2].into_iter().cycle();
    let unanswered = async || {
        let widget =
            Widget::new("busy", WidgetSpec { replicas: replicas.next().unwrap(), image: None });
        let (widgets, params) = (stage.api::<Widget>(), PatchParams::apply("test"));
        widgets.patch("busy", &params, &Patch::Apply(widget)).await.unwrap();
        let mut unanswered = Vec::new();
        for query in &queries {
            unanswered.extend((!has_data(address, query).await).then_some(query));
        }
        unanswered
    };
    eventually(unanswered).satisfies(Vec::is_empty).await;

    let ours = [
        "rate(process_cpu_seconds_total[1m])",
        "process_resident_memory_bytes > 0",
        r#"rest_client_requests_total{code="201",method="POST"}"#,
        r#"windlass_cache_bytes{kind="Pod.v1"} > 0"#,
        r#"windlass_cache_watching{kind="Pod.v1"} == 1"#,
    ];
    for query in ours {
        eventually(async || (query, has_data(address, query).await)).is((query, true)).await;
    }
}
