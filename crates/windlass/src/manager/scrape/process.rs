//! Prometheus's standard `process_*` metrics, where there is a Linux `/proc` to read them from.

use std::fs;
use std::sync::atomic::Ordering;

use crate::Metrics;

/// The unit of times in `/proc`, which the kernel's ABI fixes whatever its real tick.
const TICKS_PER_SECOND: f64 = 100.0;

type Reader = fn() -> Option<f64>;

const GAUGES: [(&str, &str, Reader); 7] = [
    ("process_resident_memory_bytes", "Resident memory", || Some(status("VmRSS:")? * 1024.0)),
    ("process_virtual_memory_bytes", "Virtual memory", || Some(status("VmSize:")? * 1024.0)),
    ("process_virtual_memory_max_bytes", "Limit on virtual memory", || limit("Max address space")),
    ("process_threads", "Threads", || status("Threads:")),
    ("process_open_fds", "Open file descriptors", open_files),
    ("process_max_fds", "Limit on open file descriptors", || limit("Max open files")),
    ("process_start_time_seconds", "When the process started, as Unix time", start_time),
];

pub(in crate::manager) fn export_process_metrics(metrics: &Metrics) {
    if cpu_seconds().is_none() {
        return;
    }
    let cpu = metrics.float_counter("process_cpu_seconds_total", "User and system CPU time");
    let gauges = GAUGES.map(|(name, help, read)| (metrics.float_gauge(name, help, &[]), read));
    metrics.before_scrape(move || {
        if let Some(seconds) = cpu_seconds() {
            cpu.inner().store(seconds.to_bits(), Ordering::Relaxed);
        }
        for (gauge, read) in &gauges {
            read().into_iter().for_each(|value| gauge.set(value));
        }
        true
    });
}

fn cpu_seconds() -> Option<f64> {
    Some((stat(14)? + stat(15)?) / TICKS_PER_SECOND)
}

fn start_time() -> Option<f64> {
    Some(number_after("/proc/stat", "btime")? + stat(22)? / TICKS_PER_SECOND)
}

fn open_files() -> Option<f64> {
    Some(fs::read_dir("/proc/self/fd").ok()?.count() as f64)
}

fn status(label: &str) -> Option<f64> {
    number_after("/proc/self/status", label)
}

fn limit(label: &str) -> Option<f64> {
    number_after("/proc/self/limits", label)
}

/// A field of `/proc/self/stat`, numbered as in proc(5). The second is a name that may hold spaces.
fn stat(field: usize) -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    stat.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()
}

fn number_after(file: &str, label: &str) -> Option<f64> {
    let text = fs::read_to_string(file).ok()?;
    match text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()? {
        "unlimited" => Some(u64::MAX as f64),
        number => number.parse().ok(),
    }
}
