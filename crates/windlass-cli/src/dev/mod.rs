//! `windlass dev`.

mod build;
mod changes;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use windlass_test::{ControlPlane, Deployed};

use self::changes::Sources;
use crate::project;

#[derive(Args)]
pub(crate) struct Dev {
    /// The operator's binary, if the package has several
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// The version of the control plane, such as 1.33.4
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Where to serve the status page [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    status_address: Option<SocketAddr>,
    /// A flag that the program has added for itself, and needs even to print its manifests
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    own_flag: Vec<String>,
    /// Arguments for the operator, such as --log-level=debug
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// One control plane, and the operator that runs on it for now.
struct Session<'a> {
    options: &'a Dev,
    plane: &'a ControlPlane,
    status: SocketAddr,
    operator: Option<Deployed<'a>>,
}

impl Dev {
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(self) -> Result<()> {
        let root = project::root()?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        // Dropping the session ends every process, and removes their files.
        tokio::select! {
            outcome = self.develop(&root) => outcome,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    }

    async fn develop(&self, root: &Path) -> Result<()> {
        let mut builder = ControlPlane::builder().controller_manager();
        if let Some(version) = &self.kubernetes_version {
            builder = builder.kubernetes_version(version);
        }
        say("starting a control plane, and building");
        let mut sources = Sources::read(root);
        let building = async { Ok(build::binary(root, self.bin.as_deref()).await) };
        let (plane, mut built) = tokio::try_join!(builder.start(), building)?;
        let address = self.status_address.unwrap_or(([127, 0, 0, 1], 0).into());
        let status = TcpListener::bind(address).and_then(|listener| listener.local_addr());
        let status = status.with_context(|| format!("serve the status page at {address}"))?;
        let mut session = Session { options: self, plane: &plane, status, operator: None };
        loop {
            match built {
                Ok(binary) => tokio::select! {
                    () = session.restart(&binary) => {}
                    () = sources.differ() => {}
                },
                Err(error) => say(format_args!("{error:#}; waiting for a change")),
            }
            tokio::select! {
                () = session.report_failures() => {}
                () = sources.differ() => {}
            }
            say("a file has changed; building");
            sources = Sources::settled(root).await;
            built = build::binary(root, self.bin.as_deref()).await;
        }
    }
}

impl Session<'_> {
    async fn restart(&mut self, binary: &Path) {
        if let Some(operator) = self.operator.take() {
            // What was wrong with the old build is no news.
            _ = operator.stop().await;
        }
        // With an election, the run after a crash would wait for the Lease to expire.
        let ours =
            ["--leader-elect=false".to_owned(), format!("--status-bind-address={}", self.status)];
        let arguments = ours.iter().chain(&self.options.arguments);
        let deploy = self.plane.deploy(binary);
        let deploy = arguments.fold(deploy, |deploy, it| deploy.flag(format!("--arg={it}")));
        let deploy = self.options.own_flag.iter().fold(deploy, |deploy, it| deploy.own_flag(it));
        match deploy.start().await {
            Ok(operator) => self.operator = Some(operator),
            Err(error) => return say(format_args!("{error}\nwaiting for a change")),
        }
        let kubectl = self.plane.kubectl().as_std().get_program().to_owned();
        println!(
            "\nThe operator is running, with only the rights in its manifests. Ctrl-C ends it all.\n\n  \
             export KUBECONFIG={}\n  kubectl apply -f samples\n\n\
             The status page is at http://{}\nThere is a kubectl at {}\n",
            self.plane.kubeconfig().display(),
            self.status,
            kubectl.display(),
        );
    }

    /// Never returns.
    async fn report_failures(&mut self) {
        let mut last = String::new();
        while let Some(operator) = &mut self.operator {
            let failure = operator.failure().await.to_string();
            // A reconciler that lacks a right is retried again and again.
            if failure != last {
                say(&failure);
                last = failure;
            }
            if !operator.is_running() {
                say("the operator has ended; waiting for a change");
                self.operator = None;
            }
        }
        std::future::pending().await
    }
}

fn say(news: impl std::fmt::Display) {
    eprintln!("windlass: {news}");
}
