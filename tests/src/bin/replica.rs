//! An operator for the manager's tests to start, signal and kill. While it leads, it keeps signing
//! the ConfigMap `journal` with its name and the time.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tracing_subscriber::fmt::format::FmtSpan;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, Client, ErrorKind, Flags, Group, Key, Patch, Runnable};

const PACE: Duration = Duration::from_millis(50);

#[derive(Parser)]
struct Args {
    /// What to sign the journal with
    #[arg(long)]
    name: String,
    /// Where the journal is
    #[arg(long)]
    namespace: String,
    /// Also sign from a task that the manager cannot stop, so that only the fence holds it back
    #[arg(long)]
    stray_writer: bool,
    /// Have a runnable that ignores the order to stop
    #[arg(long)]
    stubborn: bool,
    /// On becoming leader, block every worker thread for this many seconds
    #[arg(long)]
    block_workers: Option<u64>,
    /// Also reconcile every Pod of the cluster
    #[arg(long)]
    pods: bool,
    /// Print each span as it closes, through a layer of the program's own
    #[arg(long)]
    print_spans: bool,
    #[command(flatten)]
    manager: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> windlass::Result<()> {
    let args = Args::parse();
    let pen = Arc::new(Pen { name: args.name, journal: Key::new(&args.namespace, "journal") });
    let cache =
        CacheConfig::new().kind::<ConfigMap>(CacheOptions::new().namespaces([args.namespace]));
    let mut builder = Manager::builder("replica").cache(cache);
    if args.print_spans {
        let printer = tracing_subscriber::fmt::layer().with_span_events(FmtSpan::CLOSE);
        builder = builder.tracing_layer(printer.with_ansi(false).with_writer(std::io::stderr));
    }
    let manager = builder.build_from_flags(args.manager)?;

    let signer = pen.clone();
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(
        move |map: Arc<ConfigMap>, cx: Context| {
            let pen = signer.clone();
            async move {
                if map.name() != "metronome" {
                    return Ok(Action::done());
                }
                pen.sign(cx.client()).await?;
                Ok(Action::requeue_after(PACE))
            }
        },
    ))?;
    if args.pods {
        let glance = async |_: Arc<Pod>, _: Context| Ok(Action::done());
        manager.add(Controller::for_kind::<Pod>().reconcile(glance))?;
    }
    if args.stubborn {
        manager.add(Runnable::new("mule", Group::Leader, |_| std::future::pending()))?;
    }
    if let Some(seconds) = args.block_workers {
        manager.add(Runnable::new("hog", Group::Leader, async move |_| {
            let hog = || async move { std::thread::sleep(Duration::from_secs(seconds)) };
            tokio::try_join!(tokio::spawn(hog()), tokio::spawn(hog()))?;
            Ok(())
        }))?;
    }
    let (started, stray) = tokio::sync::oneshot::channel();
    if args.stray_writer {
        manager.add(Runnable::new("stray", Group::Leader, async move |cx| {
            _ = started.send(tokio::spawn(sign_until_refused(pen, cx.client().clone())));
            Ok(())
        }))?;
    } else {
        drop(started);
    }

    let outcome = manager.run().await;
    if let Ok(stray) = stray.await {
        _ = stray.await;
    }
    outcome
}

struct Pen {
    name: String,
    journal: Key,
}

impl Pen {
    async fn sign(&self, client: &Client) -> windlass::Result<()> {
        let entry =
            json!({ "data": { "writer": self.name, "begun": Timestamp::now().to_string() } });
        client.patch::<ConfigMap>(&self.journal, Patch::merge(entry)).await.map(drop)
    }
}

async fn sign_until_refused(pen: Arc<Pen>, client: Client) {
    let client = client.write_timeout(Duration::from_secs(1));
    loop {
        match pen.sign(&client).await {
            Err(error) if error.kind() == ErrorKind::NotLeader => {
                return tracing::info!(%error, "the stray writer was refused");
            }
            _ => tokio::time::sleep(PACE).await,
        }
    }
}
