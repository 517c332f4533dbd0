//! The order in which settings are looked for.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{self, PathBuf};

use super::kubeconfig::Kubeconfig;
use super::profile::Profile;
use super::{given, in_cluster};
use crate::Result;
use crate::transport::misconfigured;

#[derive(Clone)]
pub(in crate::transport) enum Source {
    Inferred { context: Option<String> },
    Files { paths: Vec<PathBuf>, context: Option<String> },
    InCluster,
    Given(Box<kube::Config>),
}

/// What the lookup sees of the machine.
pub(in crate::transport) struct Environment {
    pub(super) variables: HashMap<OsString, OsString>,
    pub(super) home: Option<PathBuf>,
    pub(super) service_account: PathBuf,
}

impl Environment {
    pub(in crate::transport) fn of_process() -> Self {
        Self {
            variables: std::env::vars_os().collect(),
            home: std::env::home_dir(),
            service_account: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
        }
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.variables.get(&OsString::from(name))?.to_str().filter(|value| !value.is_empty())
    }
}

impl Source {
    /// Reads the settings. Also returns the source from which to read them again: the same files
    /// and context, so that `kubectl config use-context` cannot move a running operator. A pipe
    /// cannot be read again.
    pub(in crate::transport) fn read(
        &self,
        environment: &Environment,
    ) -> Result<(Profile, Option<Source>)> {
        match self {
            Self::Inferred { context } => infer(context.clone(), environment)?.read(environment),
            Self::Files { paths, context } => {
                let paths: Vec<_> =
                    paths.iter().map(|path| path::absolute(path).unwrap_or(path.clone())).collect();
                let kubeconfig = Kubeconfig::read(&paths)?;
                let context =
                    context.as_deref().map_or_else(|| kubeconfig.current_context(), Ok)?;
                let profile = kubeconfig.profile(context, environment)?;
                let context = Some(context.to_owned());
                Ok((
                    profile,
                    paths
                        .iter()
                        .all(|path| path.is_file())
                        .then_some(Self::Files { paths, context }),
                ))
            }
            Self::InCluster => Ok((in_cluster::profile(environment)?, Some(self.clone()))),
            Self::Given(config) => Ok((given::profile(config)?, Some(self.clone()))),
        }
    }
}

fn infer(context: Option<String>, environment: &Environment) -> Result<Source> {
    let list = environment.variables.get(&OsString::from("KUBECONFIG"));
    let listed: Vec<_> = list
        .into_iter()
        .flat_map(std::env::split_paths)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    // A file that cannot be examined counts as present, so that reading it reports why.
    let exists = |path: &PathBuf| path.try_exists().unwrap_or(true);
    let paths: Vec<_> = listed.iter().filter(|path| exists(path)).cloned().collect();
    if !paths.is_empty() {
        return Ok(Source::Files { paths, context });
    }
    if context.is_none() && in_cluster::is_available(environment) {
        return Ok(Source::InCluster);
    }
    if !listed.is_empty() {
        return Err(misconfigured(format!("no file in KUBECONFIG exists: {listed:?}")));
    }
    let at_home = environment.home.as_ref().map(|home| home.join(".kube").join("config"));
    match at_home {
        Some(path) if exists(&path) => Ok(Source::Files { paths: vec![path], context }),
        missing => Err(misconfigured(format!(
            "found no cluster: KUBECONFIG is not set, {}, and {} does not exist",
            if context.is_some() {
                "a named context needs a kubeconfig"
            } else {
                "no Pod's service account is mounted"
            },
            missing.unwrap_or("~/.kube/config".into()).display(),
        ))),
    }
}
