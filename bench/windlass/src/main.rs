//! The benchmark's programs on Windlass, with its defaults: metrics and logs are on.
//! bench/common/src/protocol.rs describes how the driver talks to it.

mod children;
mod converge;
mod observe;
mod queue;
mod read;
mod spread;
mod verbs;
mod view;
mod wait;
mod webhook;

use anyhow::{Result, bail};
use clap::Parser;
use windlass::{CacheConfig, Flags, Manager};

#[derive(Parser)]
struct Args {
    program: String,
    argument: String,
    #[command(flatten)]
    flags: Flags,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { program, argument, flags } = Args::parse();
    let cache = match program.as_str() {
        "read" => read::cache(&argument),
        "view" => view::cache(&argument),
        "verbs" => verbs::cache(&argument),
        "namespaces" => spread::cache(argument.parse()?),
        "wait" => widget::cache(),
        _ => CacheConfig::new(),
    };
    let builder = Manager::builder("bench").cache(cache);
    let builder = match program.as_str() {
        "webhook" | "conversion" => builder.webhooks(webhook::server(&argument)),
        "pages" => observe::with_pages(builder, &argument),
        _ => builder,
    };
    let manager = builder.build_from_flags(flags)?;
    let serve = async {
        match (program.as_str(), argument.as_str()) {
            ("read", _) => read::run(&manager).await,
            ("converge", _) => converge::run(&manager).await,
            ("queue", keys) => queue::run(&manager, keys.parse()?).await,
            ("wait", widgets) => wait::run(&manager, widgets.parse()?).await,
            ("webhook", _) => webhook::run(&manager).await,
            ("conversion", _) => webhook::convert(&manager).await,
            ("children", _) => children::run(&manager).await,
            ("view", view) => view::run(&manager, view).await,
            ("verbs", argument) => verbs::run(&manager, argument).await,
            ("kinds", count) => spread::kinds(&manager, count.parse()?).await,
            ("namespaces", _) => spread::namespaces(&manager).await,
            ("events", reason) => observe::events(&manager, reason).await,
            ("pages", _) => observe::fail(&manager).await,
            _ => bail!("unknown program {program} {argument}"),
        }
    };
    tokio::select! {
        biased;
        served = serve => served,
        ran = manager.run() => Ok(ran?),
    }
}
