//! `windlass add`.

use anyhow::{Context, Result, ensure};
use clap::Args;
use heck::ToSnakeCase;

use crate::names;
use crate::project::Project;
use crate::template::{self, fill};

#[derive(Args)]
pub(crate) struct Api {
    /// The kind, such as CronJob
    #[arg(value_parser = names::kind)]
    kind: String,
    #[command(flatten)]
    options: KindOptions,
}

#[derive(Args)]
pub(crate) struct KindOptions {
    /// The kind's API group [default: that of the project's other kinds, or NAME.example.com]
    #[arg(long, value_parser = names::group)]
    group: Option<String>,
    /// The kind's API version
    #[arg(long, default_value = "v1", value_parser = names::version)]
    version: String,
    /// The kind's name in URLs [default: an English plural]
    #[arg(long, value_parser = names::plural)]
    plural: Option<String>,
    /// Its objects are in no namespace
    #[arg(long)]
    cluster_scoped: bool,
}

#[derive(Args)]
pub(crate) struct Webhook {
    /// A kind of the project, or the path of a type, such as k8s_openapi::api::core::v1::Pod
    #[arg(value_parser = names::kind_or_path)]
    kind: String,
}

impl Api {
    pub(crate) fn run(self) -> Result<()> {
        let (mut project, Self { kind, options }) = (Project::open()?, self);
        match defining_module(&project, &kind) {
            Some(code) => options.add_version(&mut project, &kind, &code)?,
            None => options.add_kind(&mut project, &kind)?,
        }
        project.save()
    }
}

impl KindOptions {
    pub(crate) fn add_kind(self, project: &mut Project, kind: &str) -> Result<()> {
        let module = kind.to_snake_case();
        let mut modules = project.modules().filter_map(|name| project.module(name));
        let group = self.group.or_else(|| modules.find_map(|code| attribute(&code, "group")));
        drop(modules);
        let group = group.unwrap_or_else(|| format!("{}.example.com", project.name()));
        let child_namespace = match self.cluster_scoped {
            true => "\n    map.metadata.namespace = Some(\"default\".into());",
            false => "",
        };
        let values = [
            ("Kind", kind),
            ("group", &group),
            ("version", &self.version),
            ("options", &derive_options(self.plural, !self.cluster_scoped)),
            ("module", &module),
            ("object", &names::variable(kind)),
            ("lowercase", &kind.to_lowercase()),
            ("child-namespace", child_namespace),
        ];
        project.add_module(&module, fill(template::KIND, &values))?;
        project.add_file(format!("samples/{module}.yaml"), fill(template::SAMPLE, &values));
        project.add_to_manager(&format!("Crd::of::<{module}::{kind}>()"));
        project.add_to_manager(&format!("{module}::controller()"));
        Ok(())
    }

    /// `code` defines the version that is stored.
    fn add_version(self, project: &mut Project, kind: &str, code: &str) -> Result<()> {
        let (module, version) = (kind.to_snake_case(), &self.version);
        ensure!(
            attribute(code, "version").as_ref() != Some(version),
            "the project has {kind} {version} already; give --version to add another version"
        );
        let group = attribute(code, "group").with_context(|| format!("{kind} names no group"))?;
        let plural = attribute(code, "plural");
        let namespaced = settings(code).any(|setting| setting == "namespaced");
        ensure!(
            self.group.is_none_or(|other| other == group)
                && self.plural.is_none_or(|other| Some(other) == plural)
                && !(self.cluster_scoped && namespaced),
            "the project has a {kind} already, and its versions share one group, plural and scope"
        );
        let values = [
            ("Kind", kind),
            ("group", &group),
            ("version", version),
            ("options", &derive_options(plural, namespaced)),
            ("module", &module),
        ];
        project.add_module(&format!("{module}_{version}"), fill(template::VERSION, &values))?;
        let hub = format!("Conversion::hub::<{module}::{kind}>()");
        let spoke = format!(".spoke::<{module}_{version}::{kind}>()");
        if !project.extend(&hub, &spoke) {
            project.add_to_manager(&(hub + &spoke));
        }
        Ok(())
    }
}

impl Webhook {
    pub(crate) fn run(self) -> Result<()> {
        let mut project = Project::open()?;
        let kind = self.kind.rsplit("::").next().unwrap_or_default();
        let module = kind.to_snake_case();
        let import = if self.kind.contains("::") {
            format!("use {};", self.kind)
        } else {
            defining_module(&project, kind).with_context(|| {
                format!(
                    "src/{module}.rs defines no {kind}: make it with `windlass add api {kind}`, \
                     or give a type's path, such as k8s_openapi::api::core::v1::Pod"
                )
            })?;
            format!("\nuse crate::{module}::{kind};")
        };
        let values = [
            ("Kind", kind),
            ("import", &import),
            ("name", project.name()),
            ("object", &names::variable(kind)),
        ];
        let code = fill(template::WEBHOOK, &values);
        project.add_module(&format!("{module}_webhook"), code)?;
        project.add_to_manager(&format!("{module}_webhook::webhook()"));
        project.save()
    }
}

/// The code of the module that is named after `kind`, if it derives that kind.
fn defining_module(project: &Project, kind: &str) -> Option<String> {
    let code = project.module(&kind.to_snake_case())?;
    (attribute(&code, "kind")? == kind).then_some(code)
}

/// The settings in the `#[kube(..)]` attributes of `code`, such as `kind = "Widget"`.
fn settings(code: &str) -> impl Iterator<Item = &str> {
    let attributes = code.split("#[kube(").skip(1).filter_map(|rest| rest.split(")]").next());
    attributes.flat_map(|attribute| attribute.split(',')).map(str::trim)
}

fn attribute(code: &str, name: &str) -> Option<String> {
    let mut pairs = settings(code).filter_map(|setting| setting.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().trim_matches('"').to_owned())
}

fn derive_options(plural: Option<String>, namespaced: bool) -> String {
    let plural = plural.map(|plural| format!(", plural = \"{plural}\"")).unwrap_or_default();
    if namespaced { plural + ", namespaced" } else { plural }
}
