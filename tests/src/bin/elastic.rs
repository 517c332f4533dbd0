//! An operator that is reshaped through its standard input, one command a line, and prints what it
//! reconciles. It answers each command with `ok` or an error.

use std::time::Duration;

use clap::Parser;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::DynamicObject;
use tokio::sync::mpsc;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, Config, Flags, Kind, NamespaceList};

#[derive(Parser)]
struct Args {
    /// Watch the namespaces with these labels, and not those that a command lists
    #[arg(long)]
    namespace_selector: Option<String>,
    #[command(flatten)]
    manager: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> windlass::Result<()> {
    let args = Args::parse();
    let namespaces = NamespaceList::new([""; 0])?;
    let options = match &args.namespace_selector {
        Some(selector) => CacheOptions::new().namespaces_matching(selector.as_str()),
        None => CacheOptions::new().namespaces_in(&namespaces),
    };
    let cache = CacheConfig::new().defaults(options);
    let manager =
        Manager::builder("elastic").cache(cache.clone()).build_from_flags(args.manager)?;

    let (sender, mut commands) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let obey = async {
        while let Some(command) = commands.recv().await {
            match execute(&manager, &namespaces, &cache, &command).await {
                Ok(()) => println!("ok"),
                Err(error) => println!("error: {error}"),
            }
        }
    };
    manager.run_until(obey).await
}

async fn execute(
    manager: &Manager,
    namespaces: &NamespaceList,
    cache: &CacheConfig,
    command: &str,
) -> anyhow::Result<()> {
    match *command.split(' ').collect::<Vec<_>>() {
        ["start", api_version, kind] => manager.add(printer(Kind::new(api_version, kind)))?,
        ["start-in-each"] => manager.add_to_each_cluster(|| printer(Kind::of::<ConfigMap>()))?,
        ["stop", name] => anyhow::ensure!(manager.remove_controller(name).await, "not running"),
        ["namespaces", ref names @ ..] => namespaces.set(names)?,
        ["add-cluster", name, kubeconfig] => {
            manager.add_cluster(name, Config::from_kubeconfig(kubeconfig), cache.clone())?;
        }
        ["remove-cluster", name] => anyhow::ensure!(manager.remove_cluster(name).await, "not held"),
        _ => anyhow::bail!("no such command"),
    }
    Ok(())
}

/// Comes back to an object whose name ends in `-often`.
fn printer(kind: Kind) -> Controller {
    Controller::for_watch(Watch::dynamic(kind.clone())).reconciler(move |key: Key, cx: Context| {
        let client = cx.client().dynamic(kind.clone());
        async move {
            let exists = client.get::<DynamicObject>(&key).await?.is_some();
            let state = if exists { "exists" } else { "is gone" };
            println!("{key} {state} in {}", cx.cluster_name().unwrap_or("home"));
            let often = exists && key.name().ends_with("-often");
            Ok(if often {
                Action::requeue_after(Duration::from_millis(20))
            } else {
                Action::done()
            })
        }
    })
}
