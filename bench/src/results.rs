//! Samples, their medians, and the two ways to print them.

use std::fmt::Write;

use serde::Serialize;

use crate::contestant::Contestant;

/// A cost: less is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Measure {
    pub(crate) name: &'static str,
    pub(crate) unit: &'static str,
}

impl Measure {
    pub(crate) const CPU_MS: Self = Self { name: "cpu", unit: "ms" };
    pub(crate) const CPU_MICROS: Self = Self { name: "cpu", unit: "µs" };
    pub(crate) const WALL: Self = Self { name: "wall", unit: "s" };
    pub(crate) const CPU: Self = Self { name: "cpu", unit: "s" };
    pub(crate) const MEMORY: Self = Self { name: "memory", unit: "MiB" };
}

/// All that one workload measured.
#[derive(Default)]
pub(crate) struct Samples(Vec<Sample>);

struct Sample {
    contestant: Contestant,
    measure: String,
    unit: &'static str,
    value: f64,
}

impl Samples {
    pub(crate) fn record(&mut self, contestant: Contestant, measure: Measure, value: f64) {
        self.0.push(Sample { contestant, measure: measure.name.into(), unit: measure.unit, value });
    }

    /// Records for one of the workload's several cases, as the measure `MEASURE-CASE`.
    pub(crate) fn record_case(
        &mut self,
        who: Contestant,
        measure: Measure,
        case: &str,
        value: f64,
    ) {
        let Measure { name, unit } = measure;
        self.0.push(Sample { contestant: who, measure: format!("{name}-{case}"), unit, value });
    }

    fn median(&self, who: Contestant, measure: &str) -> Option<f64> {
        let matching = self.0.iter().filter(|s| s.contestant == who && s.measure == measure);
        let mut values: Vec<_> = matching.map(|sample| sample.value).collect();
        values.sort_by(f64::total_cmp);
        let lower = values.get(values.len().checked_sub(1)? / 2)?;
        Some(lower.midpoint(values[values.len() / 2]))
    }
}

#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) workload: String,
    pub(crate) measure: String,
    pub(crate) unit: &'static str,
    windlass: Option<f64>,
    go: Option<f64>,
    #[serde(rename = "kube-rs")]
    kube_rs: Option<f64>,
}

impl Row {
    /// In the order of [`Contestant::ALL`].
    pub(crate) fn costs(&self) -> [Option<f64>; 3] {
        [self.windlass, self.go, self.kube_rs]
    }

    /// The better peer's cost divided by ours.
    fn ratio(&self) -> Option<f64> {
        let best_peer = self.go.into_iter().chain(self.kube_rs).reduce(f64::min)?;
        Some(best_peer / self.windlass?).filter(|ratio| ratio.is_finite())
    }
}

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) rows: Vec<Row>,
}

impl Results {
    /// The rows of one workload.
    pub(crate) fn of(workload: &str, samples: &Samples) -> Self {
        let mut results = Self::default();
        for Sample { measure, unit, .. } in &samples.0 {
            if results.find(workload, measure).is_none() {
                let [windlass, go, kube_rs] =
                    Contestant::ALL.map(|who| samples.median(who, measure));
                results.rows.push(Row {
                    workload: workload.into(),
                    measure: measure.clone(),
                    unit,
                    windlass,
                    go,
                    kube_rs,
                });
            }
        }
        results
    }

    pub(crate) fn find(&self, workload: &str, measure: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.workload == workload && row.measure == measure)
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.rows).expect("rows hold only text and numbers")
    }

    /// Markdown that also reads well in a terminal.
    pub(crate) fn to_table(&self) -> String {
        let [windlass, go, kube_rs] = Contestant::ALL.map(|contestant| contestant.to_string());
        let titles = ["workload", "measure", "unit", &windlass, &go, &kube_rs, "ratio"];
        let mut lines = vec![titles.map(String::from)];
        for row in &self.rows {
            let cell = |value: Option<f64>| value.map_or("-".into(), round);
            let [windlass, go, kube_rs] = row.costs().map(cell);
            let [workload, measure, unit] =
                [&row.workload, &row.measure, row.unit].map(String::from);
            lines.push([workload, measure, unit, windlass, go, kube_rs, cell(row.ratio())]);
        }

        let is_number = |column| column >= 3;
        let widths: [usize; 7] = std::array::from_fn(|column| {
            lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
        });
        let rule =
            |column| "-".repeat(widths[column] - 1) + if is_number(column) { ":" } else { "-" };
        lines.insert(1, std::array::from_fn(rule));

        let mut table = String::new();
        for line in &lines {
            for (column, (cell, width)) in line.iter().zip(widths).enumerate() {
                let _ = match is_number(column) {
                    true => write!(table, "| {cell:>width$} "),
                    false => write!(table, "| {cell:<width$} "),
                };
            }
            table.push_str("|\n");
        }
        table
    }
}

/// Three significant digits, or a whole number.
pub(crate) fn round(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn results() -> Results {
        let mut samples = Samples::default();
        for value in [9.0, 0.5, 0.25] {
            samples.record(Contestant::Windlass, Measure::CPU, value);
        }
        for value in [4.0, 1.0, 2.0, 100.0] {
            samples.record(Contestant::Go, Measure::CPU, value);
        }
        Results::of("sync-pods", &samples)
    }

    #[test]
    fn json_holds_medians_and_null_for_a_peer_that_did_not_run() {
        let expected = json!([{
            "workload": "sync-pods", "measure": "cpu", "unit": "s",
            "windlass": 0.5, "go": 3.0, "kube-rs": null,
        }]);
        assert_eq!(serde_json::from_str::<Value>(&results().to_json()).unwrap(), expected);
    }

    #[test]
    fn the_table_gives_the_ratio_to_the_better_peer() {
        let mut results = results();
        results.rows[0].kube_rs = Some(1.0);
        let row =
            "| sync-pods | cpu     | s    |    0.500 |               3.00 |    1.00 |  2.00 |";
        assert_eq!(results.to_table().lines().nth(2), Some(row));
    }
}
