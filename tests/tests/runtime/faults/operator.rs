//! The `widget` operator as a process, behind a proxy of its own.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use widget::{Widget, WidgetSpec};
use windlass::{Client, Metadata, Object, Query};
use windlass_behaviour::{ANY_PORT, Process, get, versions};
use windlass_test::{ControlPlane, Proxy, User, eventually};

pub(crate) struct Operator {
    process: Process,
    pub(crate) proxy: Proxy,
    folder: TempDir,
}

impl Operator {
    /// `namespaces` is a list with commas.
    pub(crate) async fn start(
        plane: &ControlPlane,
        user: &User,
        namespaces: &str,
        flags: &[&str],
    ) -> Self {
        Self::behind(plane.proxy().await, user, namespaces, flags).await
    }

    pub(crate) async fn behind(
        proxy: Proxy,
        user: &User,
        namespaces: &str,
        flags: &[&str],
    ) -> Self {
        // A long run can name a copy here, which no build replaces.
        let program = std::env::var_os("AUDITED_WIDGET");
        let program = program.unwrap_or(env!("CARGO_BIN_EXE_audited-widget").into());
        let (mut command, folder) = (Command::new(program), TempDir::new().unwrap());
        command.arg("--kubeconfig").arg(proxy.user(user).await.kubeconfig());
        command.arg("--audit").arg(folder.path().join("audit"));
        command.args(["--status-bind-address", ANY_PORT, "--health-probe-bind-address", ANY_PORT]);
        command.args(["--watch-namespaces", namespaces]).args(flags).env_remove("RUST_LOG");
        Self { process: Process::spawn(&mut command), proxy, folder }
    }

    /// What its status page gives as the reasons for not being ready; `None` if it is ready.
    pub(crate) async fn problems(&self) -> Option<String> {
        let (_, status) = get(self.address_of("status").await, "/status.json").await;
        let (code, _) = get(self.address_of("probes").await, "/readyz").await;
        let status: Value = serde_json::from_str(&status).unwrap();
        (code != 200).then(|| status["checks"].to_string())
    }

    pub(crate) async fn until_ready(&self) {
        eventually(async || self.problems().await).is(None).await;
    }

    /// Panics unless one line of its log has all of `words`, and it is unready for that reason.
    pub(crate) async fn assert_names(&self, words: &[&str]) {
        let names = |text: &str| words.iter().all(|word| text.contains(word));
        assert!(self.log().lines().any(names), "not in the log");
        let problems = self.problems().await;
        assert!(problems.as_deref().is_some_and(names), "{problems:?}");
    }

    /// What it last said of its caches and its resources; null at first.
    pub(crate) fn audit(&self) -> Value {
        let audit = std::fs::read(self.folder.path().join("audit"));
        audit.map_or(Value::Null, |audit| serde_json::from_slice(&audit).unwrap())
    }

    /// Panics unless its reads, and the changes that it was told, add up to what `server` lists.
    pub(crate) async fn assert_current(&self, server: &Client) {
        let widgets = server.list::<Metadata<Widget>>(Query::all()).await.unwrap();
        let pods = server.list::<Metadata<Pod>>(Query::all()).await.unwrap();
        let audit = self.audit();
        assert_eq!(audit["synced"], true);
        for (kind, stored) in [("widgets", versions(&widgets)), ("pods", versions(&pods))] {
            let stored = serde_json::json!(stored);
            assert_eq!(audit[kind]["read"], stored, "{kind} as read");
            assert_eq!(audit[kind]["told"], stored, "{kind} as told");
        }
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Operator {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// Waits until `probe` stops panicking, and prints how long that took. To allow for a loaded machine,
/// it fails only at twice the `seconds` that the manual promises.
pub(crate) async fn within(seconds: u64, what: &str, probe: impl AsyncFnMut()) {
    let start = Instant::now();
    eventually(probe).within(2 * Duration::from_secs(seconds)).await;
    println!("measured: {what}: {:.2?}", start.elapsed());
}

pub(crate) fn widget(name: &str, replicas: u32) -> Widget {
    Widget::new(name, WidgetSpec { replicas, image: None })
}

/// Panics unless each Widget has its Pods and says so, and there is no other Pod.
pub(crate) async fn assert_converged(server: &Client) {
    let pods: Vec<Arc<Pod>> = server.list(Query::all()).await.unwrap();
    let mut wanted = 0;
    for widget in server.list::<Widget>(Query::all()).await.unwrap() {
        let (name, replicas) = (widget.name(), widget.spec.replicas);
        assert!(!widget.is_deleting(), "{name} is still being deleted");
        let owned = pods.iter().filter(|pod| owner_of(pod) == widget.metadata.uid.as_deref());
        assert_eq!(owned.count(), replicas as usize, "the Pods of {name}");
        let status = widget.status.as_ref().map(|s| (s.replicas, s.observed_generation));
        assert_eq!(status, Some((replicas, widget.metadata.generation)), "the status of {name}");
        wanted += replicas as usize;
    }
    assert_eq!(pods.len(), wanted, "some Pods have outlived their Widget");
}

pub(crate) fn owner_of(pod: &Pod) -> Option<&str> {
    pod.metadata.owner_references.as_ref()?.first().map(|owner| owner.uid.as_str())
}
