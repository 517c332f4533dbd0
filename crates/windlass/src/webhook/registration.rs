//! The API objects that make a cluster call a server's webhooks.

use std::collections::HashMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ServiceReference, ValidatingWebhook,
    ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::admission::Phase;
use super::endpoint::Service;
use crate::Result;
use crate::error::invalid;
use crate::names::is_subdomain;

/// Where the API server finds a webhook server.
#[derive(Clone, Debug)]
#[must_use]
pub struct Destination {
    address: Address,
    ca_bundle: Option<ByteString>,
}

#[derive(Clone, Debug)]
enum Address {
    Service { namespace: String, name: String },
    Url(String),
}

impl Destination {
    /// Port 443 of a Service.
    pub fn service(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let address = Address::Service { namespace: namespace.into(), name: name.into() };
        Self { address, ca_bundle: None }
    }

    /// An address outside the cluster, such as `https://127.0.0.1:9443`.
    pub fn url(base: &str) -> Self {
        Self { address: Address::Url(base.trim_end_matches('/').to_owned()), ca_bundle: None }
    }

    /// The PEM certificates that the API server is to trust. Leave them out where cert-manager or
    /// [`SelfManaged`](super::SelfManaged) fills them in.
    pub fn ca_bundle(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_bundle: Some(ByteString(pem.into())), ..self }
    }

    /// The API server is stricter about the path of a Service than about that of a URL.
    fn check(&self, path: &str) -> Result<()> {
        let fits = path.split('/').all(|segment| segment.is_empty() || is_subdomain(segment));
        if fits || matches!(self.address, Address::Url(_)) {
            return Ok(());
        }
        Err(invalid(format!(
            "the API server refuses the path {path} for a Service: use lowercase letters, digits \
             and -"
        )))
    }

    fn admission(&self, path: &str) -> WebhookClientConfig {
        let ca_bundle = self.ca_bundle.clone();
        match self.address.clone() {
            Address::Url(base) => {
                WebhookClientConfig { ca_bundle, url: Some(base + path), service: None }
            }
            Address::Service { namespace, name } => {
                let service =
                    ServiceReference { namespace, name, path: Some(path.to_owned()), port: None };
                WebhookClientConfig { ca_bundle, url: None, service: Some(service) }
            }
        }
    }

    fn conversion(&self, path: &str) -> apiextensions::WebhookClientConfig {
        let WebhookClientConfig { ca_bundle, url, service } = self.admission(path);
        let service = service.map(|ServiceReference { name, namespace, path, port }| {
            apiextensions::ServiceReference { name, namespace, path, port }
        });
        apiextensions::WebhookClientConfig { ca_bundle, url, service }
    }
}

/// What must be installed in a cluster for it to call a [`Server`](super::Server).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Registration {
    /// For the defaulters. A server makes at most one, under its own name.
    pub mutating: Vec<MutatingWebhookConfiguration>,
    /// For the validators. A server makes at most one, under its own name.
    pub validating: Vec<ValidatingWebhookConfiguration>,
    /// For each kind with a conversion: every version, with the hub stored.
    pub definitions: Vec<apiextensions::CustomResourceDefinition>,
}

impl Registration {
    pub(super) fn new(
        name: &str,
        services: &[(String, Service)],
        to: &Destination,
    ) -> Result<Self> {
        let (mut mutating, mut validating, mut definitions) = (Vec::new(), Vec::new(), Vec::new());
        let mut paths = HashMap::new();
        for (path, service) in services {
            match service {
                Service::Admission(chain) => {
                    let (name, client_config) = (entry_name(name, path), to.admission(path));
                    to.check(path)?;
                    if let Some(other) = paths.insert((chain.phase, name.clone()), path) {
                        return Err(invalid(format!(
                            "the webhooks at {other} and {path} would both be called {name}"
                        )));
                    }
                    let entry = MutatingWebhook { name, client_config, ..chain.entry() };
                    match chain.phase {
                        Phase::Mutating => mutating.push(entry),
                        Phase::Validating => validating.push(as_validating(entry)),
                    }
                }
                Service::Conversion(kinds) => {
                    to.check(path)?;
                    for kind in kinds.iter() {
                        let mut definition = kind.definition()?;
                        definition.spec.conversion = Some(conversion(to.conversion(path)));
                        definitions.push(definition);
                    }
                }
                Service::Authentication(_) | Service::Http(_) => {}
            }
        }
        let metadata = || ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
        let mutating = (!mutating.is_empty()).then(|| MutatingWebhookConfiguration {
            metadata: metadata(),
            webhooks: Some(mutating),
        });
        let validating = (!validating.is_empty()).then(|| ValidatingWebhookConfiguration {
            metadata: metadata(),
            webhooks: Some(validating),
        });
        Ok(Self {
            mutating: Vec::from_iter(mutating),
            validating: Vec::from_iter(validating),
            definitions,
        })
    }

    /// Sends every webhook to another destination. Each keeps its path.
    pub fn redirect(&mut self, to: &Destination) {
        let mutating = self.mutating.iter_mut().flat_map(|all| all.webhooks.iter_mut().flatten());
        let validating =
            self.validating.iter_mut().flat_map(|all| all.webhooks.iter_mut().flatten());
        let mutating = mutating.map(|entry| &mut entry.client_config);
        for config in mutating.chain(validating.map(|entry| &mut entry.client_config)) {
            let path = config.service.as_ref().and_then(|service| service.path.as_deref());
            *config = to.admission(&path_of(path, config.url.as_deref()));
        }
        for definition in &mut self.definitions {
            let webhook = definition.spec.conversion.as_mut().and_then(|all| all.webhook.as_mut());
            if let Some(config) = webhook.and_then(|webhook| webhook.client_config.as_mut()) {
                let path = config.service.as_ref().and_then(|service| service.path.as_deref());
                *config = to.conversion(&path_of(path, config.url.as_deref()));
            }
        }
    }
}

fn path_of(service_path: Option<&str>, url: Option<&str>) -> String {
    let url = url.and_then(|url| url.parse::<http::Uri>().ok());
    service_path.or(url.as_ref().map(http::Uri::path)).unwrap_or("/").to_owned()
}

/// The API server wants a domain name of three parts or more.
fn entry_name(server: &str, path: &str) -> String {
    let words = format!("{path}.{server}.webhook").to_lowercase().replace(['/', '_'], "-");
    let parts = words.split('.').map(|part| part.trim_matches('-'));
    parts.map(|part| if part.is_empty() { "root" } else { part }).collect::<Vec<_>>().join(".")
}

fn conversion(
    client_config: apiextensions::WebhookClientConfig,
) -> apiextensions::CustomResourceConversion {
    let webhook = apiextensions::WebhookConversion {
        client_config: Some(client_config),
        conversion_review_versions: vec!["v1".to_owned()],
    };
    apiextensions::CustomResourceConversion {
        strategy: "Webhook".to_owned(),
        webhook: Some(webhook),
    }
}

fn as_validating(entry: MutatingWebhook) -> ValidatingWebhook {
    ValidatingWebhook {
        admission_review_versions: entry.admission_review_versions,
        client_config: entry.client_config,
        failure_policy: entry.failure_policy,
        match_conditions: entry.match_conditions,
        match_policy: entry.match_policy,
        name: entry.name,
        namespace_selector: entry.namespace_selector,
        object_selector: entry.object_selector,
        rules: entry.rules,
        side_effects: entry.side_effects,
        timeout_seconds: entry.timeout_seconds,
    }
}
