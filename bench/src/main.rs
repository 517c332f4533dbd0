//! Measures Windlass beside controller-runtime and kube-rs, on a real control plane.

mod arena;
mod build;
mod caller;
mod chart;
mod contestant;
mod fleet;
mod results;
mod server_metrics;
mod stopwatch;
mod workloads;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use bench::Kind;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use arena::Arena;
use build::Programs;
use contestant::Contestant;
use results::Results;
use workloads::Workload;

/// Measures Windlass beside controller-runtime and kube-rs, on a real control plane.
///
/// Needs Linux, Go, and a checkout of Windlass. Progress goes to standard error.
#[derive(Parser)]
struct Options {
    /// What to run [default: all]
    workloads: Vec<Workload>,
    /// Print one JSON array in place of the table
    #[arg(long)]
    json: bool,
    /// Also draw the main figures into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// How many Pods; all other numbers scale with it
    #[arg(long, default_value_t = 20_000, value_parser = between(20, 200_000))]
    size: usize,
    /// What the objects are drawn from
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Take this kind in place of Pods in sync-pods, churn, relist and shrink
    #[arg(long, default_value = "pods")]
    kind: Kind,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 5, value_parser = between(1, 1000))]
    runs: usize,
    /// Who takes part
    #[arg(long, value_delimiter = ',', default_value = "windlass,go,kube-rs")]
    only: Vec<Contestant>,
    /// Use unoptimised builds: shows that everything works, but the figures mean nothing
    #[arg(long)]
    debug: bool,
    /// Run the programs that an earlier run built
    #[arg(long)]
    no_build: bool,
    /// Afterwards keep the control plane running until Ctrl-C, to profile a contestant by hand
    #[arg(long)]
    hold: bool,
}

fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    (least..=most).into()
}

/// The chosen variants, each once and in the order of their declaration.
fn in_order<T: ValueEnum + PartialEq>(chosen: &[T]) -> Vec<T> {
    let is_chosen = |variant: &&T| chosen.is_empty() || chosen.contains(variant);
    T::value_variants().iter().filter(is_chosen).cloned().collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut options = Options::parse();
    options.only = in_order(&options.only);
    let programs = Programs::new(options.debug);
    if !options.no_build {
        programs.build(&options.only)?;
        // An unoptimised driver would take its CPU from the contestants.
        if cfg!(debug_assertions) && !options.debug {
            let mut driver = Command::new(programs.driver());
            let error = driver.arg("--no-build").args(env::args_os().skip(1)).exec();
            return Err(error).context("start the optimised driver");
        }
    }

    let arena = Arena::start(&options, programs).await?;
    let mut results = Results::default();
    for workload in in_order(&options.workloads) {
        let name = workload.name(options.kind);
        eprintln!("{name}");
        let samples = workload.run(&arena).await.with_context(|| name.clone())?;
        let finished = Results::of(&name, &samples);
        eprint!("{}", finished.to_table());
        results.rows.extend(finished.rows);
    }

    if options.json {
        println!("{}", results.to_json());
    } else {
        let table = results.to_table();
        println!("{table}\nThe ratio is the better peer's cost divided by Windlass's.");
    }
    if let Some(path) = &options.chart {
        let svg = chart::draw(&results, options.size);
        fs::write(path, svg).with_context(|| format!("write {}", path.display()))?;
    }
    if options.hold {
        eprintln!("KUBECONFIG={}", arena.plane.kubeconfig().display());
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}
