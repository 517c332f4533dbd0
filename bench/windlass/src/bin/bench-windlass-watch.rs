//! The program `watch`: reconciles every object of a kind, with a typed get.
//!
//! It is a binary of its own, since the code of the other programs would be a tenth of its memory.

use anyhow::{Result, bail};
use bench_common::{Measured, Router, Tally};
use bench_windlass::counting;
use clap::Parser;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use windlass::Flags;
use windlass::prelude::*;

#[derive(Parser)]
struct Args {
    #[arg(value_parser = ["watch"])]
    _program: String,
    kind: String,
    #[command(flatten)]
    flags: Flags,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { kind, flags, .. } = Args::parse();
    let (manager, done) = (Manager::builder("bench").build_from_flags(flags)?, Tally::default());
    manager.add(match kind.as_str() {
        "pods" => watch::<Pod>(&done),
        "custom" => watch::<Router>(&done),
        "secrets" => watch::<Secret>(&done),
        "nodes" => watch::<Node>(&done),
        "deployments" => watch::<Deployment>(&done),
        _ => bail!("unknown kind {kind}"),
    })?;
    tokio::select! {
        served = done.serve() => served,
        ran = manager.run() => Ok(ran?),
    }
}

fn watch<K: Object + Measured>(done: &Tally) -> Controller {
    counting(Controller::for_kind(), K::fingerprint, done)
}
