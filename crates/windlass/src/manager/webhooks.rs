//! The manager's webhook server, and its flags.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::flags::{Switch, duration, given};
use super::groups::Task;
use super::runnable::Work;
use super::{Group, Runnable, Shared};
use crate::webhook::{Conversion, Endpoint, SelfManaged, ServerConfig, Webhook};

impl From<Endpoint> for Runnable {
    fn from(endpoint: Endpoint) -> Self {
        Self(Work::Webhook(endpoint))
    }
}

impl<K> From<Webhook<K>> for Runnable {
    fn from(webhook: Webhook<K>) -> Self {
        Endpoint::from(webhook).into()
    }
}

impl<Hub> From<Conversion<Hub>> for Runnable {
    fn from(conversion: Conversion<Hub>) -> Self {
        Endpoint::from(conversion).into()
    }
}

/// Runs the server from when it has a webhook. Until then no port opens.
pub(super) fn task(manager: &Shared) -> Task {
    let (server, probes) = (manager.webhooks.clone(), manager.probes.clone());
    let stopping = manager.stopping.clone();
    Task::new("the webhook server", Group::Webhooks, async move |released| {
        if stopping.run_until_cancelled(server.wanted()).await.is_none() {
            released.cancelled().await;
            return Ok(());
        }
        server.run(&probes.webhook_health().condition("webhooks"), &stopping, &released).await
    })
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Webhooks, if the operator has any")]
pub(super) struct WebhookFlags {
    /// Serve them [default: true]
    #[arg(long, env = "ENABLE_WEBHOOKS", switch = ())]
    enable_webhooks: Option<bool>,
    /// The address to listen on [default: every one]
    #[arg(long, env = "WINDLASS_WEBHOOK_HOST", value_name = "HOST")]
    webhook_host: Option<String>,
    /// The port to listen on, or -1 for none [default: 9443]
    #[arg(long, env = "WINDLASS_WEBHOOK_PORT", value_name = "PORT", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(..=65535))]
    webhook_port: Option<i32>,
    /// The folder with the certificate [default: /tmp/k8s-webhook-server/serving-certs]
    #[arg(long, env = "WINDLASS_WEBHOOK_CERT_PATH", value_name = "FOLDER")]
    webhook_cert_path: Option<String>,
    /// The certificate's file in that folder [default: tls.crt]
    #[arg(long, env = "WINDLASS_WEBHOOK_CERT_NAME", value_name = "FILE")]
    webhook_cert_name: Option<String>,
    /// The key's file in that folder [default: tls.key]
    #[arg(long, env = "WINDLASS_WEBHOOK_CERT_KEY", value_name = "FILE")]
    webhook_cert_key: Option<String>,
    /// Admit only callers whose certificate is signed by the CA in this file of that folder
    #[arg(long, env = "WINDLASS_WEBHOOK_CLIENT_CA_NAME", value_name = "FILE")]
    webhook_client_ca_name: Option<String>,
    /// Make and renew the certificate, in this Secret, in place of reading files
    #[arg(long, env = "WINDLASS_WEBHOOK_CERT_SECRET", value_name = "[NAMESPACE/]NAME")]
    webhook_cert_secret: Option<String>,
    /// The Service to make that certificate for [default: the operator's name with -webhook]
    #[arg(long, env = "WINDLASS_WEBHOOK_SERVICE", value_name = "NAME")]
    webhook_service: Option<String>,
    /// More host names or addresses to make it for
    #[arg(
        long,
        env = "WINDLASS_WEBHOOK_CERT_HOSTS",
        value_name = "HOST,..",
        value_delimiter = ','
    )]
    webhook_cert_hosts: Vec<String>,
    /// How long to go on serving after SIGTERM [default: 5s]
    #[arg(long, env = "WINDLASS_WEBHOOK_SHUTDOWN_DELAY", value_name = "DURATION", value_parser = duration)]
    webhook_shutdown_delay: Option<Duration>,
}

impl WebhookFlags {
    pub(super) fn apply(self, mut config: ServerConfig) -> ServerConfig {
        config.enabled = self.enable_webhooks.unwrap_or(config.enabled)
            && self.webhook_port.is_none_or(|port| port >= 0);
        config.shutdown_delay = self.webhook_shutdown_delay.unwrap_or(config.shutdown_delay);
        if let Some((host, port)) = config.address.rsplit_once(':') {
            let host = match self.webhook_host {
                Some(ipv6) if ipv6.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{ipv6}]"),
                flag => flag.unwrap_or_else(|| host.to_owned()),
            };
            let port = self.webhook_port.map_or_else(|| port.to_owned(), |port| port.to_string());
            config.address = format!("{host}:{port}");
        }

        let folder = given(self.webhook_cert_path).map(PathBuf::from);
        let place = |path: &Path, name: Option<&str>| {
            let folder = folder.as_deref().or(path.parent()).unwrap_or(path);
            folder.join(name.map(OsStr::new).or(path.file_name()).unwrap_or_default())
        };
        let [certificate, key] = config.cert_paths();
        let names = [self.webhook_cert_name, self.webhook_cert_key].map(given);
        if let Some(client_ca) = given(self.webhook_client_ca_name) {
            config = config.client_ca(place(&certificate, Some(&client_ca)));
        }

        let in_code = config.self_managed_settings().cloned();
        let any_file = folder.is_some() || names.iter().any(Option::is_some);
        if any_file {
            config = config.cert_files(
                place(&certificate, names[0].as_deref()),
                place(&key, names[1].as_deref()),
            );
        }
        let mut certificates = match (given(self.webhook_cert_secret), in_code) {
            (Some(secret), in_code) => {
                let mut certificates = in_code.unwrap_or_else(|| SelfManaged::in_secret(""));
                let (namespace, name) = secret.split_once('/').unwrap_or(("", &secret));
                certificates.namespace =
                    given(Some(namespace.to_owned())).or(certificates.namespace);
                certificates.secret = name.to_owned();
                certificates
            }
            (None, Some(in_code)) if !any_file => in_code,
            (None, _) => return config,
        };
        certificates.service = given(self.webhook_service).or(certificates.service);
        let hosts = self.webhook_cert_hosts.into_iter().filter(|host| !host.is_empty());
        config.self_managed(hosts.fold(certificates, SelfManaged::host))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    fn with_flags(flags: &str) -> ServerConfig {
        over(ServerConfig::new().address("127.0.0.1:1"), flags)
    }

    fn over(config: ServerConfig, flags: &str) -> ServerConfig {
        let command = WebhookFlags::augment_args(Command::new("test").no_binary_name(true));
        let flags = WebhookFlags::from_arg_matches(&command.get_matches_from(flags.split(' ')));
        flags.unwrap().apply(config)
    }

    #[test]
    fn a_flag_replaces_only_its_part_of_the_address() {
        assert_eq!(with_flags("--webhook-port 2").address, "127.0.0.1:2");
        assert_eq!(with_flags("--webhook-host=::1").address, "[::1]:1");
        assert!(with_flags("--webhook-cert-path=").enabled);
        assert!(!with_flags("--webhook-port -1").enabled);
        assert!(!with_flags("--enable-webhooks=false").enabled);
    }

    #[test]
    fn a_certificate_flag_keeps_the_other_settings_made_in_code() {
        let files = |flags| {
            over(ServerConfig::new().cert_files("/a/b.crt", "/a/b.key"), flags).cert_paths()
        };
        assert_eq!(files("--webhook-cert-name=c.crt"), ["/a/c.crt", "/a/b.key"].map(PathBuf::from));
        assert_eq!(files("--webhook-cert-path=/c"), ["/c/b.crt", "/c/b.key"].map(PathBuf::from));

        let made =
            |secret| SelfManaged::in_secret(secret).namespace("n").configuration("c").host("h");
        let config = ServerConfig::new().self_managed(made("old"));
        let config = over(config, "--webhook-cert-secret=new --webhook-service=s");
        assert_eq!(
            format!("{:?}", config.self_managed_settings()),
            format!("{:?}", Some(made("new").service("s")))
        );
    }
}
