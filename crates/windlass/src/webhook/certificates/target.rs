//! The objects that tell the API server which CAs to trust.

use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// An API group and a plural.
pub(super) type Resource = (&'static str, &'static str);

pub(super) const MUTATING: Resource =
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations");
pub(super) const VALIDATING: Resource =
    ("admissionregistration.k8s.io", "validatingwebhookconfigurations");
pub(super) const DEFINITIONS: Resource = ("apiextensions.k8s.io", "customresourcedefinitions");

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub(super) resource: Resource,
    pub(super) name: String,
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource.1, self.name)
    }
}

/// The parts of a target that matter here, as last read.
pub(super) struct Trust {
    resource_version: Value,
    /// For each of its webhooks that points at this server: where its bundle is, and what it is.
    bundles: Vec<(String, Value)>,
}

impl Trust {
    /// Webhooks that point at other hosts are someone else's, and keep their own CA.
    pub(super) fn read(object: &Value, hosts: &[String]) -> Self {
        let webhooks = object["webhooks"].as_array().map_or(0, Vec::len);
        let admission = (0..webhooks).map(|index| format!("/webhooks/{index}/clientConfig"));
        let bundles = admission
            .chain(["/spec/conversion/webhook/clientConfig".to_owned()])
            .filter_map(|path| {
                let config = object.pointer(&path)?;
                hosts
                    .contains(&host_of(config)?)
                    .then(|| (path + "/caBundle", config["caBundle"].clone()))
            });
        Self {
            resource_version: object["metadata"]["resourceVersion"].clone(),
            bundles: bundles.collect(),
        }
    }

    pub(super) fn points_here(&self) -> bool {
        !self.bundles.is_empty()
    }

    /// The PEM that each of those webhooks trusts, ending in a newline unless it is empty.
    pub(super) fn bundles(&self) -> impl Iterator<Item = String> {
        self.bundles.iter().map(|(_, bundle)| {
            let pem = bundle.as_str().and_then(|bundle| BASE64_STANDARD.decode(bundle).ok());
            let pem = pem.and_then(|pem| String::from_utf8(pem).ok()).unwrap_or_default();
            pem.lines().flat_map(|line| [line, "\n"]).collect()
        })
    }

    /// The JSON patch that installs a base64 bundle, unless it is there. The patch fails with a
    /// conflict if the target has changed.
    pub(super) fn patch(&self, bundle: &str) -> Option<Value> {
        let stale = self.bundles.iter().filter(|(_, present)| present != bundle);
        let mut patch: Vec<_> =
            stale.map(|(path, _)| json!({"op": "add", "path": path, "value": bundle})).collect();
        if patch.is_empty() {
            return None;
        }
        patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": self.resource_version}));
        Some(patch.into())
    }
}

/// The name that the API server expects in the certificate.
fn host_of(config: &Value) -> Option<String> {
    if let Some(url) = config["url"].as_str() {
        return Some(url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned());
    }
    let service = &config["service"];
    Some(format!("{}.{}.svc", service["name"].as_str()?, service["namespace"].as_str()?))
}
