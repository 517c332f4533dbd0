//! Certificates that the operator makes, shares and renews by itself.

mod keeper;
mod rotation;
mod target;

use std::time::Duration;

use k8s_openapi::api::rbac::v1::PolicyRule;

pub(super) use keeper::Keeper;
use target::{DEFINITIONS, MUTATING, Target, VALIDATING};

use super::admission::Phase;
use super::endpoint::Service;

/// Serving certificates with no cert-manager.
///
/// The replicas share a CA and a certificate in a Secret, and write the CA into the webhook
/// configurations and CRDs that point at them. Both are replaced when two thirds of their life
/// have passed, or when the Secret is deleted, in an order that fails no request. The CA's key
/// signs one certificate and is never stored.
///
/// ```
/// use windlass::webhook::{SelfManaged, ServerConfig};
///
/// let config = ServerConfig::new().self_managed(SelfManaged::in_secret("widget-webhook-cert"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SelfManaged {
    pub(crate) secret: String,
    pub(crate) namespace: Option<String>,
    pub(crate) service: Option<String>,
    hosts: Vec<String>,
    configurations: Vec<String>,
    lifetime: Duration,
}

/// What [`SelfManaged`] certificates need of RBAC.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CertificateRights {
    /// The rules for a ClusterRole.
    pub cluster: Vec<PolicyRule>,
    /// The rules for a Role in the Secret's namespace.
    pub namespaced: Vec<PolicyRule>,
}

impl SelfManaged {
    /// Keeps the certificates in the Secret of this name. It is created if need be, and one that
    /// holds someone else's key is left alone.
    pub fn in_secret(name: impl Into<String>) -> Self {
        Self {
            secret: name.into(),
            namespace: None,
            service: None,
            hosts: Vec::new(),
            configurations: Vec::new(),
            lifetime: Duration::from_hours(90 * 24),
        }
    }

    /// The namespace of the Secret and the Service. The default is the Pod's or the context's.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// The Service in front of the replicas. The default is the server's name with `-webhook`.
    pub fn service(self, name: impl Into<String>) -> Self {
        Self { service: Some(name.into()), ..self }
    }

    /// Adds a host name or IP address, for webhooks that are reached by URL.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Adds a mutating or validating webhook configuration to write the CA into. With none, it is
    /// written into those that have the server's name.
    pub fn configuration(mut self, name: impl Into<String>) -> Self {
        self.configurations.push(name.into());
        self
    }

    /// How long a certificate is valid: from 5 seconds to 10 years, and 90 days by default.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    pub(crate) fn service_of(&self, server: &str) -> String {
        self.service.clone().unwrap_or_else(|| format!("{server}-webhook"))
    }

    pub(crate) fn configurations_of(&self, server: &str) -> Vec<String> {
        match self.configurations.is_empty() {
            true => vec![server.to_owned()],
            false => self.configurations.clone(),
        }
    }

    /// The objects that may point at a server with these services.
    fn targets(&self, server: &str, services: &[(String, Service)]) -> Vec<Target> {
        let names = self.configurations_of(server);
        let mut targets = Vec::new();
        for (_, service) in services {
            match service {
                Service::Admission(chain) => {
                    let resource =
                        if chain.phase == Phase::Mutating { MUTATING } else { VALIDATING };
                    targets
                        .extend(names.iter().map(|name| Target { resource, name: name.clone() }));
                }
                Service::Conversion(kinds) => {
                    targets.extend(
                        kinds.iter().map(|kind| Target {
                            resource: DEFINITIONS,
                            name: kind.name.to_owned(),
                        }),
                    );
                }
                Service::Authentication(_) | Service::Http(_) => {}
            }
        }
        targets.sort();
        targets.dedup();
        targets
    }

    pub(super) fn rights(&self, server: &str, services: &[(String, Service)]) -> CertificateRights {
        let rule =
            |(group, plural): (&str, &str), name: Option<&String>, verbs: &[&str]| PolicyRule {
                api_groups: Some(vec![group.to_owned()]),
                resources: Some(vec![plural.to_owned()]),
                resource_names: name.map(|name| vec![name.clone()]),
                verbs: verbs.iter().map(|&verb| verb.to_owned()).collect(),
                ..Default::default()
            };
        let targets = self.targets(server, services);
        let cluster = targets
            .iter()
            .map(|target| rule(target.resource, Some(&target.name), &["get", "patch"]));
        // RBAC cannot limit a create to one name.
        let secrets = ("", "secrets");
        CertificateRights {
            cluster: cluster.collect(),
            namespaced: vec![
                rule(secrets, None, &["create"]),
                rule(secrets, Some(&self.secret), &["get", "patch"]),
            ],
        }
    }
}
