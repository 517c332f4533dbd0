//! The `widget` operator, which also keeps a file up to date with what it has cached and with what
//! it takes of the machine.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use widget::Widget;
use windlass::prelude::*;
use windlass::{Changes, Flags};
use windlass_behaviour::{Versions, sample, versions};

#[derive(Parser)]
struct Args {
    /// The file to keep up to date
    #[arg(long)]
    audit: PathBuf,
    #[command(flatten)]
    manager: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> windlass::Result<()> {
    let args = Args::parse();
    let manager = Manager::builder("widget").build_from_flags(args.manager)?;
    manager.add(widget::controller())?;
    tokio::select! {
        outcome = manager.run() => outcome,
        outcome = audit(&manager, args.audit) => outcome,
    }
}

async fn audit(manager: &Manager, path: PathBuf) -> windlass::Result<()> {
    let (mut widgets, mut pods) = (Mirror::<Widget>::new(manager)?, Mirror::<Pod>::new(manager)?);
    let draft = path.with_extension("draft");
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let metrics = manager.metrics().render();
        let audit = json!({
            "widgets": widgets.describe(manager.client()).await,
            "pods": pods.describe(manager.client()).await,
            "synced": manager.cache().is_synced(),
            "tasks": tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            "descriptors": sample(&metrics, "process_open_fds"),
            "memory": sample(&metrics, "process_resident_memory_bytes"),
        });
        let written = fs::write(&draft, audit.to_string()).and_then(|()| fs::rename(&draft, &path));
        written.expect("the audit's folder is writable");
    }
}

/// What a handler would believe, had it only the changes to go by.
struct Mirror<K> {
    changes: Changes<K>,
    versions: Versions,
}

impl<K: Object> Mirror<K> {
    fn new(manager: &Manager) -> windlass::Result<Self> {
        Ok(Self { changes: manager.cache().changes()?, versions: BTreeMap::new() })
    }

    async fn describe(&mut self, client: &Client) -> Value {
        while let Some(Some(change)) = self.changes.next().now_or_never() {
            match change.after() {
                Some(state) => self.versions.extend(versions(&[state.metadata().unwrap()])),
                None => _ = self.versions.remove(&change.key().to_string()),
            }
        }
        let read = client.list::<Metadata<K>>(Query::all()).await.ok();
        json!({"read": read.as_deref().map(versions), "told": self.versions})
    }
}
