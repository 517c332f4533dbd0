//! `windlass new`.

use anyhow::{Context, Result, ensure};
use clap::Args;
use heck::ToUpperCamelCase;

use crate::add::KindOptions;
use crate::project::Project;
use crate::template::{self, fill};
use crate::{names, source};

#[derive(Args)]
pub(crate) struct New {
    /// The name of the folder, the package and the operator
    #[arg(value_parser = names::project)]
    name: String,
    /// The first kind [default: the name in camel case, less any -operator]
    #[arg(long, value_parser = names::kind)]
    kind: Option<String>,
    #[command(flatten)]
    options: KindOptions,
    #[command(flatten)]
    source: source::Choice,
}

impl New {
    pub(crate) fn run(self) -> Result<()> {
        let name = &self.name;
        let implied = name.trim_end_matches("-operator").to_upper_camel_case();
        let kind = self.kind.map_or_else(|| names::kind(&implied), Ok);
        let kind = kind.with_context(|| format!("give --kind, since {implied} cannot be one"))?;
        let source = self.source.source()?;
        let root = std::env::current_dir().context("find the current folder")?.join(name);
        // A fresh clone of an empty repository will do.
        let is_empty =
            |entries: std::fs::ReadDir| entries.flatten().all(|it| it.file_name() == ".git");
        let free = !root.exists() || root.read_dir().is_ok_and(is_empty);
        ensure!(free, "{name} exists already, and is not an empty folder");

        let values = [
            ("name", &**name),
            ("rust", env!("CARGO_PKG_RUST_VERSION")),
            ("windlass", &source.dependency("windlass")),
            ("windlass-test", &source.dependency("windlass-test")),
            ("patches", &source.patches()),
        ];
        let mut project = Project::new(root, fill(template::MAIN, &values));
        for (path, template) in [
            (".dockerignore", ".git\ntarget\n"),
            (".github/workflows/ci.yml", template::CI),
            (".gitignore", "/target\n"),
            ("Cargo.toml", template::CARGO_TOML),
            ("Dockerfile", template::DOCKERFILE),
            ("README.md", template::README),
            ("tests/cluster.rs", template::CLUSTER_TEST),
        ] {
            project.add_file(path, fill(template, &values));
        }
        self.options.add_kind(&mut project, &kind)?;
        project.save()?;

        println!("\nNext:\n  cd {name}\n  cargo test\n  windlass dev");
        if source.is_local() {
            println!(
                "\nCargo.toml takes Windlass from this machine. Before you build the image or use \
                 CI, point it at a git URL that those can reach."
            );
        }
        Ok(())
    }
}
