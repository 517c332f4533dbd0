//! What the operator that is never killed takes of the machine.

use serde_json::Value;

/// A shorter run is spent warming up: paging in code, and filling the budget of decoded objects.
const SAMPLES_TO_JUDGE: usize = 2400;
const MEASURES: [&str; 3] = ["memory", "tasks", "descriptors"];

#[derive(Default)]
pub(super) struct Usage(Vec<[f64; 3]>);

impl Usage {
    pub(super) fn sample(&mut self, audit: &Value) {
        self.0.push(MEASURES.map(|measure| audit[measure].as_f64().unwrap()));
    }

    /// Compares the median of the last quarter of the run with that of the second.
    pub(super) fn assert_flat(&self) {
        for (column, measure) in MEASURES.into_iter().enumerate() {
            let median = |quarter: &[[f64; 3]]| {
                let mut values: Vec<_> = quarter.iter().map(|sample| sample[column]).collect();
                values.sort_by(f64::total_cmp);
                values[values.len() / 2]
            };
            let medians: Vec<_> = self.0.chunks_exact(self.0.len() / 4).map(median).collect();
            println!("{measure} by quarter: {medians:?}");
            if self.0.len() >= SAMPLES_TO_JUDGE {
                assert!(medians[3] <= 1.05 * medians[1] + 1.0, "{measure} grows: {medians:?}");
            }
        }
    }
}
