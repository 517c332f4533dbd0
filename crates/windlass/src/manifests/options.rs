//! The flags of `OPERATOR manifests`.

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};

use crate::names::is_label;

#[derive(Clone, Debug, Args)]
#[command(args_override_self = true, next_help_heading = None)]
pub(crate) struct Options {
    /// The operator's container image [default: OPERATOR:dev]
    #[arg(long, value_parser = image)]
    pub(super) image: Option<String>,
    /// Where the operator runs [default: OPERATOR-system]
    #[arg(long, short, value_name = "NAME", value_parser = namespace)]
    pub(super) namespace: Option<String>,
    /// Leave the Namespace object out, so that uninstalling does not delete it
    #[arg(long)]
    pub(super) existing_namespace: bool,
    /// Watch only that namespace, with a Role in place of a ClusterRole
    #[arg(long, alias = "namespace-scoped")]
    pub(super) namespaced: bool,
    /// How many Pods run
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = value_parser!(i32).range(0..))]
    pub(super) replicas: i32,
    /// Have all Pods work, each on its own part of the objects
    #[arg(long)]
    pub(super) sharded: bool,
    /// The memory limit of each Pod, in Mi or Gi
    #[arg(long, value_name = "SIZE", default_value = "512Mi", value_parser = mebibytes)]
    pub(super) memory: u32,
    /// One more argument for the operator, such as --arg=--log-level=debug
    #[arg(long = "arg", value_name = "ARGUMENT", allow_hyphen_values = true)]
    pub(super) arguments: Vec<String>,

    /// How to serve metrics [default: https, or off with --namespaced]
    #[arg(long, value_name = "HOW")]
    pub(super) metrics: Option<Exposure>,
    /// Add a ServiceMonitor for the Prometheus operator
    #[arg(long)]
    pub(super) service_monitor: bool,
    /// Add a Grafana dashboard, in a ConfigMap
    #[arg(long)]
    pub(super) dashboard: bool,
    /// Have cert-manager issue the webhooks' certificate, in place of the operator itself
    #[arg(long)]
    pub(super) cert_manager: bool,

    /// The form to write
    #[arg(long, value_name = "FORM", default_value = "yaml")]
    pub(super) format: Format,
    /// The folder for a kustomization or a chart
    #[arg(long, short, value_name = "FOLDER")]
    pub(super) output: Option<PathBuf>,
    /// The version of the chart
    #[arg(long, value_name = "VERSION", default_value = "0.1.0", value_parser = version)]
    pub(super) chart_version: semver::Version,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Exposure {
    /// To callers that the API server authorizes
    Https,
    /// To anyone who can reach the port
    Http,
    /// Not at all
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// One stream, on standard output
    Yaml,
    /// A folder for kustomize
    Kustomize,
    /// A Helm chart
    Helm,
}

fn image(text: &str) -> Result<String, &'static str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:@[]".contains(&byte);
    match !text.is_empty() && text.bytes().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err("expected an image such as registry.example.com/team/operator:1.0"),
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    match is_label(text) {
        true => Ok(text.to_owned()),
        false => Err("expected up to 63 lowercase letters, digits and -, with no - at either end"),
    }
}

fn mebibytes(text: &str) -> Result<u32, &'static str> {
    let in_unit = |unit, size| text.strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(size);
    let size = in_unit("Mi", 1).or_else(|| in_unit("Gi", 1024));
    size.filter(|size| *size > 0).ok_or("expected a whole number of Mi or Gi, such as 512Mi")
}

fn version(text: &str) -> Result<semver::Version, &'static str> {
    text.parse().map_err(|_| "expected a version such as 1.2.0 or 1.2.0-rc.1")
}
