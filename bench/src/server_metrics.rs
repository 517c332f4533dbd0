//! What the API server itself counted.

use anyhow::Result;
use windlass_test::ControlPlane;

/// One scrape of the API server's `/metrics`.
pub(crate) struct ServerMetrics(String);

impl ServerMetrics {
    pub(crate) async fn scrape(plane: &ControlPlane) -> Result<Self> {
        let request = http::Request::get("/metrics").body(Vec::new())?;
        Ok(Self(plane.kube_client().request_text(request).await?))
    }

    /// The sum of the series of `metric` that have all of `labels`.
    pub(crate) fn sum(&self, metric: &str, labels: &[(&str, &str)]) -> f64 {
        let wanted: Vec<_> =
            labels.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        self.0
            .lines()
            .filter_map(|line| line.strip_prefix(metric)?.strip_prefix('{')?.rsplit_once("} "))
            .filter(|(series, _)| wanted.iter().all(|label| series.split(',').any(|l| l == label)))
            .filter_map(|(_, value)| value.parse::<f64>().ok())
            .sum()
    }
}
