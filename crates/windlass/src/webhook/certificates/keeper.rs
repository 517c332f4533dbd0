//! Keeps the Secret, the listener and the targets in step with the rotation.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::SelfManaged;
use super::rotation::{Issue, Rotation, Wanted, poll_interval};
use super::target::{Target, Trust};
use crate::health::Readiness;
use crate::serve::{Pem, Tls};
use crate::transport::{Request, Transport, url};
use crate::webhook::routes::Routes;
use crate::{Backoff, Client, Counter, Error, ErrorKind, Exponential, Gauge, Result};

/// The Secret's entry that counts. The usual three beside it are for other programs to read.
const STATE: &str = "rotation.json";

const JSON: &str = "application/json";
const FIRST_RETRY: Duration = Duration::from_millis(250);

pub(crate) struct Keeper<'a> {
    server: &'a str,
    settings: &'a SelfManaged,
    transport: Transport,
    tls: Tls,
    expiry: Gauge,
    failures: Counter,
    condition: Readiness,
    /// The Secret's content, as last seen.
    held: Option<Rotation>,
    /// What the listener presents.
    serving: Option<Issue>,
    /// The last bundle that was seen in every target.
    installed: String,
    /// Whether the listener's certificate has the right names, and the targets trust it.
    usable: bool,
}

impl<'a> Keeper<'a> {
    pub(crate) fn new(
        server: &'a str,
        settings: &'a SelfManaged,
        client: &Client,
        tls: Tls,
    ) -> Result<Self> {
        if !(Duration::from_secs(5)..=Duration::from_hours(3653 * 24)).contains(&settings.lifetime)
        {
            let message = "a webhook certificate's lifetime must be from 5 seconds to 10 years";
            return Err(Error::new(ErrorKind::Config, message));
        }
        let services = client.cache().services();
        let expiry = services.metrics.gauge(
            "windlass_webhook_certificate_expiry_timestamp_seconds",
            "When the self-managed serving certificate expires.",
            &[],
        );
        let failures = services.metrics.counter(
            "windlass_webhook_certificate_errors_total",
            "Failed attempts to keep the self-managed certificate up to date and trusted.",
            &[],
        );
        Ok(Self {
            server,
            settings,
            transport: services.transport.clone(),
            tls,
            expiry,
            failures,
            condition: services.health.condition("webhook-certificate"),
            held: None,
            serving: None,
            installed: String::new(),
            usable: false,
        })
    }

    /// Returns only if the settings rule out ever having a certificate.
    pub(in crate::webhook) async fn run(
        mut self,
        routes: &Routes,
        has_certificate: &CancellationToken,
    ) -> Result<()> {
        let interval = poll_interval(self.settings.lifetime);
        let backoff = Exponential::new(FIRST_RETRY, interval);
        let (mut failures, mut reported) = (0_u32, None);
        loop {
            let targets = self.settings.targets(self.server, &routes.services());
            let outcome = self.step(&targets).await;
            if self.usable {
                has_certificate.cancel();
            }
            let pause = match outcome {
                Ok(()) => {
                    self.condition.set_ready();
                    (failures, reported) = (0, None);
                    interval
                }
                Err(error) if error.kind() == ErrorKind::Config && self.held.is_none() => {
                    return Err(error);
                }
                Err(error) => {
                    let lost_a_race = error.is_conflict() || error.is_already_exists();
                    let message = Some(error.to_string());
                    if !lost_a_race {
                        self.condition.set_unready(&error);
                        self.failures.inc();
                    }
                    if !lost_a_race && message != reported {
                        tracing::warn!(%error, "cannot keep the webhook certificates up to date");
                        reported = message;
                    }
                    failures = failures.saturating_add(1);
                    backoff.delay(failures)
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn step(&mut self, targets: &[Target]) -> Result<()> {
        let namespace = match &self.settings.namespace {
            Some(namespace) => namespace.clone(),
            None => self.transport.default_namespace().await?,
        };
        let service = self.settings.service_of(self.server);
        let mut hosts = vec![format!("{service}.{namespace}.svc")];
        hosts.extend(self.settings.hosts.iter().cloned());
        let wanted = Wanted { hosts, lifetime: self.settings.lifetime };

        // Targets are read before the Secret, so a bundle never replaces a newer one.
        let (mut found, mut outcome) = (Vec::new(), Ok(()));
        for target in targets {
            match self.get::<Value>(target_path(target)).await {
                Ok(object) => {
                    found.extend(object.map(|object| (target, Trust::read(&object, &wanted.hosts))))
                }
                Err(error) => outcome = Err(error.context(format!("read {target}"))),
            }
        }
        let trusted = |bundle: &str| {
            outcome.is_ok() && found.iter().all(|(_, trust)| trust.patch(bundle).is_none())
        };
        let present: BTreeSet<_> = found.iter().flat_map(|(_, trust)| trust.bundles()).collect();
        let rotation =
            self.update_secret(&namespace, &wanted, &trusted, present.into_iter().collect()).await;
        let secret = format!("Secret {namespace}/{}", self.settings.secret);
        let rotation = rotation.map_err(|error| error.context(&secret))?;

        let bundle = BASE64_STANDARD.encode(rotation.bundle());
        let is_installed = trusted(&bundle);
        self.present(&rotation).map_err(|error| error.context(&secret))?;
        if is_installed {
            self.installed = rotation.bundle();
        }

        let mut accepted = outcome.is_ok();
        for (target, trust) in &found {
            let Some(patch) = trust.patch(&bundle) else { continue };
            let content_type = "application/json-patch+json";
            if let Err(error) =
                self.write(Method::PATCH, target_path(target), content_type, &patch).await
            {
                accepted &= trust.bundles().all(|present| rotation.serving.is_trusted_by(&present));
                outcome = outcome.and(Err(error.context(format!("write the CA into {target}"))));
            }
        }
        self.usable = accepted && rotation.serving.covers(&wanted.hosts);
        self.held = Some(rotation);

        if !targets.is_empty() && !found.iter().any(|(_, trust)| trust.points_here()) {
            let targets = targets.iter().map(Target::to_string).collect::<Vec<_>>().join(", ");
            let message =
                format!("no webhook in {targets} points at {} yet", wanted.hosts.join(" or "));
            return outcome.and(Err(Error::new(ErrorKind::Other, message)));
        }
        outcome
    }

    /// Gives the listener the Secret's certificate. One that a fresh replica made has had no time
    /// to settle, so a good one stays until the new CA was in place a step ago.
    fn present(&mut self, rotation: &Rotation) -> Result<()> {
        let new = &rotation.serving;
        let is_good = |old: &Issue| {
            old.expires_at > Timestamp::now() && old.is_trusted_by(&rotation.bundle())
        };
        if self
            .serving
            .as_ref()
            .is_some_and(|old| old == new || (is_good(old) && !new.is_trusted_by(&self.installed)))
        {
            return Ok(());
        }
        let [certificate, key] =
            [&new.certificate, &new.key].map(|pem| Pem::Memory(pem.clone().into()));
        self.tls
            .set_certificate(certificate, key)
            .map_err(|error| Error::new(ErrorKind::Config, error))?;
        self.expiry.set(new.expires_at.as_second());
        self.serving = Some(new.clone());
        Ok(())
    }

    /// Reads the Secret, takes the step that is due, and returns what the Secret then holds.
    async fn update_secret(
        &self,
        namespace: &str,
        wanted: &Wanted,
        trusted: impl Fn(&str) -> bool,
        present_cas: String,
    ) -> Result<Rotation> {
        let secrets = format!("/api/v1/namespaces/{}/secrets", escape(namespace));
        let path = format!("{secrets}/{}", escape(&self.settings.secret));
        let secret: Option<Secret> = self.get(path.clone()).await?;
        let entry = |name: &str| {
            Some(&secret.as_ref()?.data.as_ref()?.get(name)?.0).filter(|bytes| !bytes.is_empty())
        };
        if entry(STATE).is_none() && entry("tls.key").is_some() {
            let message =
                "it holds a key that was made elsewhere: delete it, or name another Secret";
            return Err(Error::new(ErrorKind::Config, message));
        }

        let now = Timestamp::now();
        let stored: Option<Rotation> =
            entry(STATE).and_then(|json| serde_json::from_slice(json).ok());
        let rotation = match (stored.clone(), self.held.clone()) {
            (Some(stored), _) => {
                let trusted = trusted(&BASE64_STANDARD.encode(stored.bundle()));
                stored.advance(wanted, trusted, now)
            }
            // The Secret was deleted. What is being served stays until its successor is trusted.
            (None, Some(held)) => held.withdrawn(now).advance(wanted, false, now),
            (None, None) => {
                Rotation::new(wanted, now).map(|new| new.inheriting(present_cas, wanted, now))
            }
        };
        let rotation = rotation.map_err(|error| {
            Error::new(ErrorKind::Config, format!("make a certificate: {error}"))
        })?;
        if stored.as_ref() == Some(&rotation) {
            return Ok(rotation);
        }

        let data = json!({
            STATE: BASE64_STANDARD.encode(json!(rotation).to_string()),
            "ca.crt": BASE64_STANDARD.encode(rotation.bundle()),
            "tls.crt": BASE64_STANDARD.encode(&rotation.serving.certificate),
            "tls.key": BASE64_STANDARD.encode(&rotation.serving.key),
        });
        match &secret {
            Some(secret) => {
                let patch = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": data});
                self.write(Method::PATCH, path, "application/merge-patch+json", &patch).await?;
            }
            None => {
                let secret = json!({"metadata": {"name": self.settings.secret}, "type": "kubernetes.io/tls", "data": data});
                self.write(Method::POST, secrets, JSON, &secret).await?;
            }
        }
        Ok(rotation)
    }

    async fn get<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>> {
        match self.transport.send(Request::new(Method::GET, path)).await {
            Ok(response) => response.json().await.map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn write(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Value,
    ) -> Result<()> {
        let path = url(path, [("fieldManager", self.server)]);
        let request = Request::new(method, path).body(content_type, body.to_string().into());
        self.transport.send(request).await?.bytes().await.map(drop)
    }
}

fn target_path(Target { resource: (group, plural), name }: &Target) -> String {
    format!("/apis/{group}/v1/{plural}/{}", escape(name))
}

fn escape(segment: &str) -> String {
    utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string()
}
