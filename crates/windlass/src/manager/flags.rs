//! The command line of an operator.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, Args, Command, FromArgMatches, Subcommand};
use k8s_openapi::jiff::SignedDuration;
use tracing::level_filters::LevelFilter;

use super::ManagerBuilder;
use super::logs::{self, LogFormat};
use super::webhooks::WebhookFlags;
use crate::manifests::Options;

/// The flags that every operator takes. Embed them to add flags of your own.
///
/// A flag wins over its environment variable, and that over what the builder was told.
///
/// ```no_run
/// use clap::Parser;
///
/// #[derive(Parser)]
/// struct Args {
///     /// Where backups go
///     #[arg(long)]
///     bucket: String,
///     #[command(flatten)]
///     manager: windlass::Flags,
/// }
///
/// let args = Args::parse();
/// let manager = windlass::Manager::builder("backup").build_from_flags(args.manager)?;
/// # windlass::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Args)]
// As in Go, the last of a repeated flag counts: Kustomize patches rely on it.
#[command(about = None, long_about = None, args_override_self = true)]
pub struct Flags {
    #[command(flatten)]
    general: General,
    #[command(flatten)]
    election: Election,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    webhooks: WebhookFlags,
    #[command(flatten)]
    logs: Logs,
    #[command(subcommand)]
    instead: Option<Instead>,
}

#[derive(Clone, Debug, Subcommand)]
enum Instead {
    /// Print everything that deploys this operator. Needs no cluster
    Manifests(Options),
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Manager")]
struct General {
    /// The kubeconfig to use [default: $KUBECONFIG, the Pod's service account, ~/.kube/config]
    #[arg(long, env = "WINDLASS_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, env = "WINDLASS_KUBE_CONTEXT", value_name = "NAME")]
    kube_context: Option<String>,
    /// Watch only these namespaces [default: all]
    #[arg(long, env = "WINDLASS_WATCH_NAMESPACES", value_name = "NAME,..")]
    watch_namespaces: Option<String>,
    /// How long running work may take to finish after SIGTERM [default: 25s]
    #[arg(long, env = "WINDLASS_GRACEFUL_SHUTDOWN_TIMEOUT", value_name = "DURATION", value_parser = duration)]
    graceful_shutdown_timeout: Option<Duration>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Leader election")]
struct Election {
    /// Reconcile only while holding a Lease, so that several replicas can run
    #[arg(long, env = "WINDLASS_LEADER_ELECT", switch = ())]
    leader_elect: Option<bool>,
    /// Have all replicas work, each on its own part of the objects; implies --leader-elect
    #[arg(long, env = "WINDLASS_SHARDED", switch = ())]
    sharded: Option<bool>,
    /// The name of the Lease [default: the operator's name]
    #[arg(long, env = "WINDLASS_LEADER_ELECTION_ID", value_name = "NAME")]
    leader_election_id: Option<String>,
    /// The namespace of the Lease [default: that of the Pod or the context]
    #[arg(long, env = "WINDLASS_LEADER_ELECTION_NAMESPACE", value_name = "NAME")]
    leader_election_namespace: Option<String>,
    /// How long standbys wait for a silent leader [default: 15s]
    #[arg(long, env = "WINDLASS_LEADER_ELECT_LEASE_DURATION", value_name = "DURATION", value_parser = duration)]
    leader_elect_lease_duration: Option<Duration>,
    /// How long after its last renewal a leader stops [default: 10s]
    #[arg(long, env = "WINDLASS_LEADER_ELECT_RENEW_DEADLINE", value_name = "DURATION", value_parser = duration)]
    leader_elect_renew_deadline: Option<Duration>,
    /// How often the leader renews [default: 2s]
    #[arg(long, env = "WINDLASS_LEADER_ELECT_RETRY_PERIOD", value_name = "DURATION", value_parser = duration)]
    leader_elect_retry_period: Option<Duration>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Probes, metrics and status")]
struct Serving {
    /// Where to serve /healthz and /readyz, such as :8081 [default: 0, which is off]
    #[arg(long, env = "WINDLASS_HEALTH_PROBE_BIND_ADDRESS", value_name = "ADDRESS")]
    health_probe_bind_address: Option<String>,
    /// Where to serve /metrics, such as :8443 [default: 0, which is off]
    #[arg(long, env = "WINDLASS_METRICS_BIND_ADDRESS", value_name = "ADDRESS")]
    metrics_bind_address: Option<String>,
    /// Serve metrics over HTTPS, to callers that the API server authorizes [default: true]
    #[arg(long, env = "WINDLASS_METRICS_SECURE", switch = ())]
    metrics_secure: Option<bool>,
    /// The folder with the metrics certificate [default: a self-signed one]
    #[arg(long, env = "WINDLASS_METRICS_CERT_PATH", value_name = "FOLDER")]
    metrics_cert_path: Option<String>,
    /// The certificate's file in that folder
    #[arg(
        long,
        env = "WINDLASS_METRICS_CERT_NAME",
        value_name = "FILE",
        default_value = "tls.crt"
    )]
    metrics_cert_name: PathBuf,
    /// The key's file in that folder
    #[arg(long, env = "WINDLASS_METRICS_CERT_KEY", value_name = "FILE", default_value = "tls.key")]
    metrics_cert_key: PathBuf,
    /// Where to serve the status page, which asks for no password: try 127.0.0.1:8082 [default: 0, which is off]
    #[arg(long, env = "WINDLASS_STATUS_BIND_ADDRESS", value_name = "ADDRESS")]
    status_bind_address: Option<String>,
    /// Offer HTTP/2 on the ports that serve TLS [default: false]
    #[arg(long, env = "WINDLASS_ENABLE_HTTP2", switch = ())]
    enable_http2: Option<bool>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Logs")]
struct Logs {
    /// error, warn, info, debug, trace, or a list like info,windlass=debug [default: $RUST_LOG, else info]
    #[arg(long, alias = "zap-log-level", env = "WINDLASS_LOG_LEVEL", value_name = "LEVEL", value_parser = logs::parse_level)]
    log_level: Option<String>,
    /// How to write each line [default: text on a terminal, else json]
    #[arg(long, alias = "zap-encoder", env = "WINDLASS_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    // The rest keep the Deployment of a Go operator working.
    #[arg(long, hide = true, switch = ())]
    zap_devel: Option<bool>,
    #[arg(long, hide = true)]
    zap_stacktrace_level: Option<String>,
    #[arg(long, hide = true)]
    zap_time_encoding: Option<String>,
}

impl Flags {
    /// Reads this process's arguments. Prints and exits on `--help` or a mistake.
    pub(super) fn parse(operator: &str) -> Self {
        let about = format!("Runs the {operator} operator until SIGTERM or Ctrl-C.");
        let command = Self::augment_args(Command::new("operator")).about(about);
        // Flags before `manifests` would be ignored.
        let matches = command.args_conflicts_with_subcommands(true).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    /// The options of the subcommand `manifests`, if it was given.
    pub(super) fn manifests(&self) -> Option<Options> {
        self.instead.clone().map(|Instead::Manifests(options)| options)
    }

    pub(super) fn install_logs(&self, layers: Vec<logs::BoxLayer>) {
        let development = self.logs.zap_devel == Some(true);
        let directives = match (&self.logs.log_level, std::env::var("RUST_LOG")) {
            (Some(directives), _) => directives.clone(),
            // A bare word there names a target, which as a flag would be taken for a typo.
            (None, Ok(level)) => logs::parse_level(&level).unwrap_or(level),
            (None, Err(_)) if development => logs::directives_for(LevelFilter::DEBUG),
            (None, Err(_)) => logs::directives_for(LevelFilter::INFO),
        };
        let format = self.logs.log_format.or(development.then_some(LogFormat::Text));
        logs::install(&directives, format, layers);
    }

    pub(super) fn apply(self, builder: &mut ManagerBuilder) {
        let Self { general, election, serving, webhooks, logs: _, instead: _ } = self;

        if let Some(path) = given(general.kubeconfig) {
            builder.config = builder.config.clone().with_kubeconfig(path.into());
        }
        if let Some(context) = given(general.kube_context) {
            builder.config = builder.config.clone().context(context);
        }
        if let Some(namespaces) = given(general.watch_namespaces) {
            builder.cache.watch_only(namespaces.split(',').map(str::trim));
        }
        set(&mut builder.grace_period, general.graceful_shutdown_timeout);

        set(&mut builder.sharded, election.sharded);
        let settings = &mut builder.election;
        set(&mut settings.enabled, election.leader_elect);
        set(&mut settings.lease_name, given(election.leader_election_id).map(Some));
        set(&mut settings.namespace, given(election.leader_election_namespace).map(Some));
        set(&mut settings.timing.lease_duration, election.leader_elect_lease_duration);
        set(&mut settings.timing.renew_deadline, election.leader_elect_renew_deadline);
        set(&mut settings.timing.retry_period, election.leader_elect_retry_period);

        builder.webhooks = webhooks.apply(builder.webhooks.clone());
        set(&mut builder.probe_address, serving.health_probe_bind_address);
        set(&mut builder.status_address, serving.status_bind_address);
        set(&mut builder.http2, serving.enable_http2);
        set(&mut builder.metrics_address, serving.metrics_bind_address);
        set(&mut builder.metrics_secure, serving.metrics_secure);
        if let Some(folder) = given(serving.metrics_cert_path).map(PathBuf::from) {
            builder.metrics_certificate = Some((
                folder.join(serving.metrics_cert_name),
                folder.join(serving.metrics_cert_key),
            ));
        }
    }
}

fn set<T>(setting: &mut T, flag: Option<T>) {
    if let Some(value) = flag {
        *setting = value;
    }
}

/// Charts pass `--flag=` for a value that was left unset.
pub(super) fn given(flag: Option<String>) -> Option<String> {
    flag.filter(|value| !value.is_empty())
}

/// Reads Go's durations, such as `500ms` and `1m30s`.
pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or("expected a duration with a unit, such as 500ms, 15s or 1m30s")
}

pub(super) trait Switch {
    /// Makes a boolean flag in Go's style: `--flag` or `--flag=false`.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    #[test]
    fn the_context_that_was_set_in_code_outlasts_another_file_and_an_empty_flag() {
        let config = Config::infer().context("staging");
        let mut builder = ManagerBuilder::new("test".into()).config(config);
        let command = Flags::augment_args(Command::new("test"));
        let matches = command.get_matches_from(["test", "--kubeconfig=a", "--kube-context="]);
        Flags::from_arg_matches(&matches).unwrap().apply(&mut builder);
        let expected = Config::from_kubeconfig("a").context("staging");
        assert_eq!(format!("{:?}", builder.config), format!("{expected:?}"));
    }
}
