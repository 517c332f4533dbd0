//! Where a new project gets Windlass from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES: [&str; 3] = ["windlass", "windlass-test", "windlass-wire"];

#[derive(Args)]
#[command(next_help_heading = "Where Windlass comes from [default: where this command did]")]
#[group(multiple = false)]
pub(crate) struct Choice {
    /// A git repository, with #COMMIT after it to pin one
    #[arg(long, value_name = "URL")]
    windlass_git: Option<String>,
    /// A checkout on this machine
    #[arg(long, value_name = "FOLDER")]
    windlass_path: Option<PathBuf>,
    /// A published version
    #[arg(long, value_name = "VERSION")]
    windlass_version: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Source {
    Git {
        url: String,
        commit: Option<String>,
    },
    /// The folder that holds the crates of a checkout.
    Checkout(PathBuf),
    /// The folder that holds unpacked packages, which find each other only by version.
    Packages(PathBuf),
    Registry(String),
}

impl Choice {
    pub(crate) fn source(self) -> Result<Source> {
        if let Some(url) = self.windlass_git {
            ensure!(
                url.contains("://"),
                "{url:?} is no URL: start it with https://, ssh:// or file://"
            );
            ensure!(
                url.contains('#') || !url.contains('?'),
                "{url:?} names a branch or a tag with `?`: write it as URL#NAME"
            );
            return Ok(Source::git(&url));
        }
        if let Some(folder) = self.windlass_path {
            let found = folder.canonicalize().ok().and_then(|folder| {
                Source::in_folder(&folder.join("crates")).or_else(|| Source::in_folder(&folder))
            });
            return found.with_context(|| format!("{} holds no Windlass", folder.display()));
        }
        Ok(self.windlass_version.map_or_else(Source::of_this_command, Source::Registry))
    }
}

impl Source {
    fn of_this_command() -> Self {
        let beside = || Self::in_folder(Path::new(env!("CARGO_MANIFEST_DIR")).parent()?);
        let found = match installed_from().as_deref().and_then(|id| id.split_once('+')) {
            Some(("git", url)) => Some(Self::git(url)),
            Some(("registry" | "sparse", _)) => None,
            _ => beside(),
        };
        found.unwrap_or_else(|| Self::Registry(VERSION.to_owned()))
    }

    /// Takes Cargo's own form too, in which a branch or a tag follows a `?`.
    fn git(url: &str) -> Self {
        let (url, commit) = url.split_once('#').map_or((url, None), |(url, it)| (url, Some(it)));
        let url = url.split_once('?').map_or(url, |(url, _)| url);
        Self::Git { url: url.to_owned(), commit: commit.map(str::to_owned) }
    }

    fn in_folder(folder: &Path) -> Option<Self> {
        let has_all =
            |manifest| CRATES.iter().all(|name| home(folder, name).join(manifest).is_file());
        if has_all("Cargo.toml.orig") {
            return Some(Self::Packages(folder.to_owned()));
        }
        has_all("Cargo.toml").then(|| Self::Checkout(folder.to_owned()))
    }

    /// The TOML value that depends on the crate `name`.
    pub(crate) fn dependency(&self, name: &str) -> String {
        match self {
            Self::Git { url, commit: None } => format!("{{ git = {} }}", json!(url)),
            Self::Git { url, commit } => {
                format!("{{ git = {}, rev = {} }}", json!(url), json!(commit))
            }
            Self::Checkout(folder) => by_path(folder, name),
            Self::Packages(_) => json!(VERSION).to_string(),
            Self::Registry(version) => json!(version).to_string(),
        }
    }

    pub(crate) fn patches(&self) -> String {
        let Self::Packages(folder) = self else { return String::new() };
        let lines = CRATES.map(|name| format!("{name} = {}\n", by_path(folder, name)));
        format!("\n[patch.crates-io]\n{}", lines.concat())
    }

    /// Whether a build elsewhere, as in a container or in CI, would not find it.
    pub(crate) fn is_local(&self) -> bool {
        match self {
            Self::Git { url, .. } => url.starts_with("file:"),
            Self::Checkout(_) | Self::Packages(_) => true,
            Self::Registry(_) => false,
        }
    }
}

/// The source that `cargo install` recorded beside this binary's folder.
fn installed_from() -> Option<String> {
    let binary = std::env::current_exe().ok()?.canonicalize().ok()?;
    let record = fs::read(binary.parent()?.parent()?.join(".crates2.json")).ok()?;
    let record: Value = serde_json::from_slice(&record).ok()?;
    let start = format!("{} {VERSION} (", env!("CARGO_PKG_NAME"));
    let mut packages = record["installs"].as_object()?.keys();
    packages.find_map(|id| Some(id.strip_prefix(&start)?.strip_suffix(')')?.to_owned()))
}

/// A package unpacks into a folder that has its version in the name.
fn home(folder: &Path, name: &str) -> PathBuf {
    let unpacked = folder.join(format!("{name}-{VERSION}"));
    if unpacked.is_dir() { unpacked } else { folder.join(name) }
}

/// JSON's strings are TOML's too.
fn by_path(folder: &Path, name: &str) -> String {
    format!("{{ path = {} }}", json!(home(folder, name).to_string_lossy()))
}
