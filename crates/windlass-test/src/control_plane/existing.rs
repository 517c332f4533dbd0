//! A cluster that the kit did not start.

use std::path::PathBuf;

use kube::config::Kubeconfig;
use serde_json::json;

use super::process::Folder;
use super::user::Endpoint;
use super::{Backing, ControlPlane};
use crate::binaries::Binaries;
use crate::error::{Doing, Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Existing {
    /// The one that kubectl would use.
    Current,
    At(PathBuf),
}

impl Existing {
    pub(super) async fn connect(&self, binaries: &Binaries) -> Result<ControlPlane> {
        let file = match self {
            Self::Current => Kubeconfig::read(),
            Self::At(path) => Kubeconfig::read_from(path),
        };
        let file = file.doing("use an existing cluster")?;
        let missing =
            |what| Error::new(format!("use an existing cluster: the kubeconfig has {what}"));
        let context =
            file.contexts.iter().find(|it| Some(&it.name) == file.current_context.as_ref());
        let context = context.and_then(|it| it.context.as_ref());
        let context = context.ok_or_else(|| missing("no current context"))?;
        let cluster = file.clusters.iter().find(|it| it.name == context.cluster);
        let cluster = cluster.ok_or_else(|| missing("no cluster for its current context"))?;
        let user = file.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());
        let credentials = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();

        let folder = Folder::create()?;
        let endpoint = Endpoint {
            cluster: json!(cluster.cluster),
            folder: folder.path().to_owned(),
            binaries: binaries.clone(),
        };
        let admin = endpoint.user(json!(credentials)).await?;
        Ok(ControlPlane { admin, authority: None, backing: Backing::Existing { _folder: folder } })
    }
}
