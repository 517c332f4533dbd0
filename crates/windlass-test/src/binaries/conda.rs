//! Gets the programs from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::Program;
use super::install::run;
use crate::error::{Doing, Result};

/// The newest that conda-forge has.
const ETCD_VERSION: &str = "3.4.16";

/// A package manager of the conda family on `PATH`.
pub(super) fn find() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    ["micromamba", "mamba", "conda"].into_iter().find_map(|name| {
        env::split_paths(&path).map(|folder| folder.join(name)).find(|tool| tool.is_file())
    })
}

pub(super) fn fetch(tool: &Path, version: &str, scratch: &Path, programs: &Path) -> Result<()> {
    let environment = scratch.join("environment");
    let mut create = Command::new(tool);
    create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    run(create.arg(&environment).args([
        format!("kubernetes-server={version}"),
        format!("kubernetes-client={version}"),
        format!("etcd={ETCD_VERSION}"),
    ]))?;
    // They need nothing else from the environment, which is several times their size.
    for name in Program::ALL.map(Program::name) {
        let copied = fs::copy(environment.join("bin").join(name), programs.join(name));
        copied.doing(format_args!("take {name} from the conda environment"))?;
    }
    Ok(())
}
