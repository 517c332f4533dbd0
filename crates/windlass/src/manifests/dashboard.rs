//! A Grafana dashboard of the metrics that every operator has.

use serde_json::{Value, json};

/// How a panel turns a metric into lines.
#[derive(Clone, Copy)]
enum Plot {
    Value,
    Rate,
    Slowest,
}

/// A title, a metric, how it is plotted, the label that gives a line each, and Grafana's unit.
#[rustfmt::skip]
const PANELS: [(&str, &str, Plot, &str, &str); 15] = [
    ("Reconciles", "controller_runtime_reconcile_total", Plot::Rate, "controller", "ops"),
    ("Failed reconciles", "controller_runtime_reconcile_errors_total", Plot::Rate, "controller", "ops"),
    ("Reconcile time, 99th percentile", "controller_runtime_reconcile_time_seconds", Plot::Slowest, "controller", "s"),
    ("Keys that wait", "workqueue_depth", Plot::Value, "controller", "short"),
    ("Time in the queue, 99th percentile", "workqueue_queue_duration_seconds", Plot::Slowest, "controller", "s"),
    ("Busy workers", "controller_runtime_active_workers", Plot::Value, "controller", "short"),
    ("Cached objects", "windlass_cache_objects", Plot::Value, "kind", "short"),
    ("Failed lists and watches", "windlass_cache_failures_total", Plot::Rate, "kind", "ops"),
    ("Requests to the API server", "rest_client_requests_total", Plot::Rate, "code", "reqps"),
    ("Leader", "leader_election_master_status", Plot::Value, "pod", "short"),
    ("CPU", "process_cpu_seconds_total", Plot::Rate, "pod", "short"),
    ("Memory", "process_resident_memory_bytes", Plot::Value, "pod", "bytes"),
    ("Objects that do not decode", "windlass_cache_undecodable_objects", Plot::Value, "kind", "short"),
    ("Webhook verdicts", "windlass_webhook_verdicts_total", Plot::Rate, "verdict", "reqps"),
    ("Webhook time, 99th percentile", "controller_runtime_webhook_latency_seconds", Plot::Slowest, "webhook", "s"),
];

/// `job` is the label that Prometheus gives the operator's series.
pub(super) fn of(operator: &str, job: &str) -> Value {
    let source = json!({"type": "prometheus", "uid": "${source}"});
    let ours = format!(r#"{{job="{job}"}}"#);
    let panels = PANELS.iter().enumerate().map(|(index, (title, metric, plot, label, unit))| {
        let query = match plot {
            Plot::Value => format!("sum by ({label}) ({metric}{ours})"),
            Plot::Rate => format!("sum by ({label}) (rate({metric}{ours}[$__rate_interval]))"),
            Plot::Slowest => format!(
                "histogram_quantile(0.99, sum by (le, {label}) \
                 (rate({metric}_bucket{ours}[$__rate_interval])))"
            ),
        };
        json!({
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": source,
            "gridPos": {"x": index % 3 * 8, "y": index / 3 * 8, "w": 8, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
            "targets": [{"refId": "A", "expr": query, "legendFormat": format!("{{{{{label}}}}}")}],
        })
    });
    json!({
        "title": format!("{operator} operator"),
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": [{"name": "source", "type": "datasource", "query": "prometheus"}]},
        "panels": Vec::from_iter(panels),
    })
}
