//! Stops, restarts and rewinds the servers of a control plane.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use tokio::sync::MutexGuard;

use super::servers::{self, ETCD_DATA, ETCD_SOCKET, Servers};
use super::{Backing, ControlPlane};
use crate::error::{Doing, OrFail};

/// The content of etcd at one moment, from [`ControlPlane::snapshot_etcd`].
#[derive(Debug)]
pub struct EtcdSnapshot(TempDir);

/// Outages. Each of these panics on a control plane that is shared or that the kit did not start,
/// and if a server does not come back.
impl ControlPlane {
    /// Kills the API server, as a crash would.
    pub async fn stop_api_server(&self) {
        self.own_servers().await.api_server = None;
    }

    /// Stops the API server with SIGTERM, as a rollout would: connections get GOAWAY, and watches
    /// end cleanly.
    pub async fn drain_api_server(&self) {
        servers::stop(self.own_servers().await.api_server.take()).await;
    }

    /// Starts a stopped API server on the port that it had, and waits until it is ready.
    pub async fn start_api_server(&self) {
        let mut servers = self.own_servers().await;
        if servers.api_server.is_none() {
            servers.start_api_server(&self.admin).await.or_fail();
        }
    }

    /// Kills the API server and starts it again.
    pub async fn restart_api_server(&self) {
        self.stop_api_server().await;
        self.start_api_server().await;
    }

    /// Copies what etcd holds. etcd restarts for that; the API server and its watches carry on.
    pub async fn snapshot_etcd(&self) -> EtcdSnapshot {
        let mut servers = self.own_servers().await;
        let folder = servers.folder.path().to_owned();
        servers.etcd = None;
        let snapshot = TempDir::new_in(&folder).and_then(|snapshot| {
            copy_folder(&folder.join(ETCD_DATA), snapshot.path()).map(|()| EtcdSnapshot(snapshot))
        });
        servers.start_etcd().await.or_fail();
        snapshot.doing("copy etcd's data").or_fail()
    }

    /// Takes etcd back to `snapshot`, revision included.
    ///
    /// A running API server is left running, with caches that are now ahead of etcd. For a restore
    /// by the book, stop it first and start it afterwards.
    pub async fn restore_etcd(&self, snapshot: &EtcdSnapshot) {
        self.replace_etcd_data(Some(snapshot.0.path())).await;
    }

    /// Empties etcd, which loses CRDs and namespaces too. As with
    /// [`restore_etcd`](Self::restore_etcd), the API server is left as it is.
    pub async fn wipe_etcd(&self) {
        self.replace_etcd_data(None).await;
    }

    /// The Unix socket that etcd listens on, to change its data behind the API server's back.
    pub async fn etcd_socket(&self) -> PathBuf {
        self.own_servers().await.folder.path().join(ETCD_SOCKET)
    }

    async fn replace_etcd_data(&self, source: Option<&Path>) {
        let mut servers = self.own_servers().await;
        let data = servers.folder.path().join(ETCD_DATA);
        servers.etcd = None;
        fs::remove_dir_all(&data).doing("remove etcd's data").or_fail();
        if let Some(source) = source {
            copy_folder(source, &data).doing("restore etcd's data").or_fail();
        }
        servers.start_etcd().await.or_fail();
    }

    async fn own_servers(&self) -> MutexGuard<'_, Servers> {
        match &self.backing {
            Backing::Own(servers) => servers.lock().await,
            _ => panic!("an outage needs a control plane of the test's own: use `start`"),
        }
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::set_permissions(to, from.metadata()?.permissions())?;
    for entry in from.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
