//! The metrics of one manager.

mod handles;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::{MetricType, counter, histogram};
use prometheus_client::registry::Registry;

pub use self::handles::{Counter, FloatGauge, Gauge, Histogram};

pub(crate) type FloatCounter = counter::Counter<f64, AtomicU64>;

/// The registry behind a manager's `/metrics`. Clones share it.
///
/// Each method returns the series with that name and those labels, creating it on first use. The
/// lookup takes a lock and allocates, so hot code should keep the handle.
///
/// A series that would spoil the whole scrape (an invalid name, or a name already taken by another
/// type of metric) is logged as an error and left out. Its handle still works.
///
/// ```
/// let metrics = windlass::Metrics::default();
/// metrics.counter("backups_total", "Backups taken", &[("tier", "gold")]).inc();
/// assert!(metrics.render().contains(r#"backups_total{tier="gold"} 1"#));
/// ```
#[derive(Clone, Default)]
pub struct Metrics {
    families: Arc<Families>,
    refreshers: Arc<Mutex<Vec<Refresher>>>,
    scope: Option<Arc<Scope>>,
}

/// The series of one further cluster.
struct Scope {
    cluster: String,
    closed: AtomicBool,
}

const CLUSTER: &str = "cluster";
/// From this many on, finished refreshers are also dropped without a scrape.
const MANY_REFRESHERS: usize = 256;

type Refresher = Arc<dyn Fn() -> bool + Send + Sync>;
type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
struct Families(Mutex<BTreeMap<&'static str, Family>>);

#[derive(Debug)]
struct Family {
    help: String,
    metric_type: MetricType,
    series: BTreeMap<Labels, Box<dyn Series>>,
}

trait Series: EncodeMetric + std::any::Any + fmt::Debug + Send {}
impl<T: EncodeMetric + std::any::Any + fmt::Debug + Send> Series for T {}

impl Metrics {
    /// A counter. It is exported with the suffix `_total`, whether or not `name` has it.
    pub fn counter(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
    ) -> Counter {
        Counter(self.series(name, help, labels, Default::default()))
    }

    /// A gauge of whole numbers.
    pub fn gauge(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
    ) -> Gauge {
        Gauge(self.series(name, help, labels, Default::default()))
    }

    /// A gauge of fractional numbers.
    pub fn float_gauge(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
    ) -> FloatGauge {
        FloatGauge(self.series(name, help, labels, Default::default()))
    }

    /// A histogram whose buckets have the given upper bounds, in ascending order.
    pub fn histogram(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        buckets: &'static [f64],
    ) -> Histogram {
        let fresh = histogram::Histogram::new(buckets.iter().copied());
        Histogram(self.series(name, help, labels, fresh))
    }

    pub(crate) fn float_counter(&self, name: &'static str, help: &'static str) -> FloatCounter {
        self.series(name, help, &[], FloatCounter::default())
    }

    /// Runs `refresh` before each scrape until it returns false, for values that are cheaper to
    /// read on demand than to keep current. It may use the registry.
    pub(crate) fn before_scrape(&self, refresh: impl Fn() -> bool + Send + Sync + 'static) {
        let count = self.refreshers.lock().len();
        if count >= MANY_REFRESHERS && count.is_power_of_two() {
            self.refresh();
        }
        self.refreshers.lock().push(Arc::new(refresh));
    }

    /// A handle on this registry whose series all have the label `cluster`.
    pub(crate) fn of_cluster(&self, name: &str) -> Self {
        let scope = Scope { cluster: name.to_owned(), closed: AtomicBool::new(false) };
        Self { scope: Some(Arc::new(scope)), ..self.clone() }
    }

    /// Drops this cluster's series, and keeps its stragglers off those of a successor.
    pub(crate) fn close(&self) {
        let Some(scope) = &self.scope else { return };
        scope.closed.store(true, Relaxed);
        self.remove_where(|labels| value_of(labels, CLUSTER) == Some(&scope.cluster));
    }

    /// Drops every series of this handle's cluster whose `label` has this `value`.
    pub(crate) fn remove(&self, label: &'static str, value: &str) {
        let cluster = self.scope.as_ref().map(|scope| scope.cluster.as_str());
        if !self.is_closed() {
            self.remove_where(|labels| {
                value_of(labels, label) == Some(value) && value_of(labels, CLUSTER) == cluster
            });
        }
    }

    fn is_closed(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.closed.load(Relaxed))
    }

    /// A user's series stay, whatever labels they have.
    fn remove_where(&self, unwanted: impl Fn(&Labels) -> bool) {
        const OURS: [&str; 4] = ["windlass_", "controller_runtime_", "workqueue_", "rest_client_"];
        self.families.0.lock().retain(|name, family| {
            if OURS.iter().any(|prefix| name.starts_with(prefix)) {
                family.series.retain(|labels, _| !unwanted(labels));
            }
            !family.series.is_empty()
        });
    }

    fn refresh(&self) {
        let refreshers = self.refreshers.lock().clone();
        for finished in refreshers.iter().filter(|refresh| !refresh()) {
            self.refreshers.lock().retain(|kept| !Arc::ptr_eq(kept, finished));
        }
    }

    /// Every series, in the OpenMetrics text format.
    pub fn render(&self) -> String {
        self.refresh();
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self.families.clone()));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("writing to a String cannot fail");
        page
    }

    fn series<M: Series + Clone>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        fresh: M,
    ) -> M {
        if self.is_closed() {
            return fresh;
        }
        let cluster = self.scope.as_ref().map(|scope| (CLUSTER, scope.cluster.as_str()));
        let labels = [labels, cluster.as_slice()].concat();
        self.families.get_or_insert(name, help, &labels, &fresh).unwrap_or_else(|problem| {
            tracing::error!(metric = name, "metric is not exported: {problem}");
            fresh
        })
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

impl Families {
    fn get_or_insert<M: Series + Clone>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        fresh: &M,
    ) -> Result<M, &'static str> {
        const TAKEN: &str = "another type of metric has this name";

        let mut labels: Labels = labels.iter().map(|&(l, v)| (l, v.to_owned())).collect();
        labels.sort_unstable();
        if !is_identifier(name, b"_:") || !labels.iter().all(|(l, _)| is_identifier(l, b"_")) {
            return Err("names take letters, digits and underscores, and start with no digit");
        }
        if labels.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err("a label is given twice");
        }
        let metric_type = fresh.metric_type();
        // The encoder appends the suffix to every counter.
        let name = match metric_type {
            MetricType::Counter => name.strip_suffix("_total").unwrap_or(name),
            _ => name,
        };

        let mut families = self.0.lock();
        let family = families.entry(name).or_insert_with(|| Family {
            // The encoder escapes label values, but not help.
            help: help.replace('\\', r"\\").replace('\n', r"\n").replace('"', r#"\""#),
            metric_type,
            series: BTreeMap::new(),
        });
        if family.metric_type.as_str() != metric_type.as_str() {
            return Err(TAKEN);
        }
        let series: &dyn std::any::Any =
            &**family.series.entry(labels).or_insert_with(|| Box::new(fresh.clone()));
        series.downcast_ref().cloned().ok_or(TAKEN)
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, family) in self.0.lock().iter() {
            let mut encoder =
                encoder.encode_descriptor(name, &family.help, None, family.metric_type)?;
            for (labels, series) in &family.series {
                series.encode(encoder.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}

fn value_of<'a>(labels: &'a Labels, label: &str) -> Option<&'a str> {
    labels.iter().find(|(name, _)| *name == label).map(|(_, value)| value.as_str())
}

fn is_identifier(name: &str, punctuation: &[u8]) -> bool {
    name.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_is_shared_whatever_the_order_of_its_labels() {
        let metrics = Metrics::default();
        metrics.counter("jobs_total", "Jobs", &[("a", "1"), ("b", "2")]).inc();
        metrics.counter("jobs_total", "Jobs", &[("b", "2"), ("a", "1")]).inc();
        metrics.gauge("depth", "Depth", &[]).set(3);
        let page = metrics.render();
        assert!(page.contains("\njobs_total{a=\"1\",b=\"2\"} 2\n"), "{page}");
        assert!(page.contains("\ndepth 3\n"), "{page}");
    }

    #[test]
    fn label_values_and_help_stay_on_their_line() {
        let metrics = Metrics::default();
        metrics.gauge("odd", "two\nlines", &[("name", "a\"b\\c\nd")]).set(1);
        let page = metrics.render();
        assert!(page.contains(r#"odd{name="a\"b\\c\nd"} 1"#), "{page}");
        assert!(page.contains(r"# HELP odd two\nlines"), "{page}");
    }

    #[test]
    fn a_series_that_would_spoil_the_scrape_is_left_out() {
        let metrics = Metrics::default();
        metrics.gauge("taken", "First", &[]).set(1);
        let clean = metrics.render();
        metrics.histogram("taken", "Second", &[("a", "b")], &[1.0]).observe(1.0);
        metrics.gauge("no spaces", "Bad name", &[]).set(1);
        metrics.gauge("fine", "Bad label", &[("1st", "x")]).set(1);
        metrics.gauge("fine", "Repeated label", &[("a", "x"), ("a", "y")]).set(1);
        assert_eq!(metrics.render(), clean);
    }

    #[test]
    fn a_refresher_runs_until_it_says_so() {
        let metrics = Metrics::default();
        let scrapes = metrics.gauge("scrapes", "Scrapes", &[]);
        metrics.before_scrape(move || {
            scrapes.add(1);
            scrapes.get() < 2
        });
        for expected in ["scrapes 1", "scrapes 2", "scrapes 2"] {
            assert!(metrics.render().contains(expected));
        }
    }

    #[test]
    fn finished_refreshers_do_not_pile_up_unscraped() {
        let metrics = Metrics::default();
        (0..10 * MANY_REFRESHERS).for_each(|_| metrics.before_scrape(|| false));
        assert!(metrics.refreshers.lock().len() <= MANY_REFRESHERS);
    }

    #[test]
    fn a_cluster_removes_only_its_own_series() {
        let home = Metrics::default();
        let [old, new] = [home.of_cluster("edge"), home.of_cluster("edge")];
        let count =
            |metrics: &Metrics| metrics.gauge("windlass_objects", "", &[("kind", "Pod")]).add(1);
        count(&old);
        old.close();
        _ = [&home, &old, &new].map(count);
        old.remove("kind", "Pod");
        home.remove("kind", "Pod");
        let page = home.render();
        let series: Vec<_> =
            page.lines().filter(|line| line.starts_with("windlass_objects")).collect();
        assert_eq!(series, [r#"windlass_objects{cluster="edge",kind="Pod"} 1"#]);
    }

    #[test]
    fn series_are_removed_by_label() {
        let metrics = Metrics::default();
        metrics.gauge("windlass_workers", "Workers", &[("controller", "gone")]);
        metrics.gauge("windlass_workers", "Workers", &[("controller", "kept")]);
        metrics.gauge("backups", "A user's", &[("controller", "gone")]);
        metrics.remove("controller", "gone");
        let page = metrics.render();
        let series: Vec<_> = page.lines().filter(|line| line.contains('{')).collect();
        assert_eq!(
            series,
            [r#"backups{controller="gone"} 0"#, r#"windlass_workers{controller="kept"} 0"#]
        );
    }
}
