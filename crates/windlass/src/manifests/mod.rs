//! What deploys an operator, derived from what its manager declares and with no cluster.
//!
//! An [`Operator`] and the [`Options`] of the command give [`Part`]s, which [`output`] writes out.

mod chart;
mod crd;
mod dashboard;
mod monitoring;
mod options;
mod output;
mod rbac;
mod schema;
mod webhooks;
mod workload;

use std::time::Duration;

use serde_json::{Value, json};

pub use self::crd::Crd;
pub(crate) use self::options::Options;
pub(crate) use self::output::write;

use self::options::Exposure;
use self::webhooks::Webhooks;
use crate::error::invalid;
use crate::names::is_label;
use crate::{Cache, Permission, Result, webhook};

/// Leaves room in a Service's name for `-webhook` or `-metrics`.
const LONGEST_NAME: usize = 55;

/// All that a manager knows of what it would do in a cluster.
pub(crate) struct Operator {
    pub(crate) name: String,
    pub(crate) crds: Vec<Crd>,
    pub(crate) permissions: Vec<Permission>,
    /// The primary kind of each controller, with no right yet.
    pub(crate) reconciled: Vec<Permission>,
    pub(crate) cache: Cache,
    pub(crate) webhooks: webhook::Server,
    pub(crate) lease_name: Option<String>,
    pub(crate) lease_namespace: Option<String>,
    pub(crate) sharded: bool,
    pub(crate) metrics_secure: bool,
    /// Of liveness, and of readiness.
    pub(crate) probe_paths: [String; 2],
    /// The longest that the process lives after SIGTERM.
    pub(crate) shutdown: Duration,
}

/// Objects that belong in one file.
struct Part {
    name: String,
    objects: Vec<Value>,
}

/// One operator, installed in one namespace.
struct Install<'a> {
    operator: &'a Operator,
    options: &'a Options,
    name: &'a str,
    namespace: &'a str,
}

impl Install<'_> {
    fn check(&self) -> Result<()> {
        let name = self.name;
        if is_label(name) && name.len() <= LONGEST_NAME && name.starts_with(char::is_alphabetic) {
            return Ok(());
        }
        Err(invalid(format!(
            "the operator's name {name:?} cannot name its Services: use up to {LONGEST_NAME} \
             lowercase letters, digits and -, and start with a letter"
        )))
    }

    /// Everything but the namespace, in an order that kubectl can apply.
    fn parts(&self) -> Result<Vec<Part>> {
        let webhooks = Webhooks::of(self)?;
        let definitions = crd::definitions(&self.operator.crds, webhooks.as_ref())?;
        let parts = [
            ("rbac", rbac::objects(self, &definitions, webhooks.as_ref())?),
            ("deployment", workload::objects(self, webhooks.as_ref())),
            ("monitoring", monitoring::objects(self)),
            ("webhooks", webhooks.map(|webhooks| webhooks.objects(self)).unwrap_or_default()),
        ];
        let definitions = definitions.iter().map(|definition| Part {
            name: format!("crds/{}", definition.metadata.name.as_deref().unwrap_or_default()),
            objects: vec![self.labelled(json!(definition))],
        });
        let parts = parts.into_iter().filter(|(_, objects)| !objects.is_empty());
        let parts = parts.map(|(name, objects)| Part { name: name.to_owned(), objects });
        Ok(definitions.chain(parts).collect())
    }

    /// The namespace, unless it is one that every cluster has or the user keeps to themselves.
    fn namespace_part(&self) -> Option<Part> {
        let built_in = ["default", "kube-node-lease", "kube-public", "kube-system"];
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        (!self.options.existing_namespace && !built_in.contains(&self.namespace))
            .then(|| Part { name: "namespace".to_owned(), objects: vec![namespace] })
    }

    fn is_sharded(&self) -> bool {
        let by_argument =
            |argument: &String| ["--sharded", "--sharded=true"].contains(&&**argument);
        self.operator.sharded
            || self.options.sharded
            || self.options.arguments.iter().any(by_argument)
    }

    fn metrics(&self) -> Exposure {
        let options = self.options;
        // Checking who scrapes takes cluster-wide rights, which a namespaced operator may not get.
        let unwanted = options.namespaced && !options.service_monitor && !options.dashboard;
        options.metrics.unwrap_or(match self.operator.metrics_secure {
            _ if unwanted => Exposure::Off,
            true => Exposure::Https,
            false => Exposure::Http,
        })
    }

    /// The name for an object outside the operator's namespace, which other installations of the
    /// same operator must not share.
    fn unique(&self, suffix: &str) -> String {
        format!("{}-{suffix}-{}", self.name, self.namespace)
    }

    /// The labels of every object, which also select the Pods.
    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": self.name})
    }

    fn labelled(&self, mut object: Value) -> Value {
        object["metadata"]["labels"]["app.kubernetes.io/name"] = self.name.into();
        object
    }

    /// An object in the operator's namespace, with the fields of `content`.
    fn object(&self, api_version: &str, kind: &str, name: &str, content: Value) -> Value {
        let mut object = self.cluster_object(api_version, kind, name, content);
        object["metadata"]["namespace"] = self.namespace.into();
        object
    }

    fn cluster_object(&self, api_version: &str, kind: &str, name: &str, content: Value) -> Value {
        let mut object = self.labelled(content);
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        object
    }

    /// A Service whose `port` leads to the container's port called `component`.
    fn service(&self, name: &str, component: &str, port: u16) -> Value {
        let ports = json!([{"name": component, "port": port, "targetPort": component}]);
        let content = json!({
            "metadata": {"labels": {"app.kubernetes.io/component": component}},
            "spec": {"selector": self.labels(), "ports": ports},
        });
        self.object("v1", "Service", name, content)
    }
}
