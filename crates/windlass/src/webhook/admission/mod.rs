//! Admission webhooks: which requests they ask for, and the handlers that get them.

mod chain;
mod handler;
mod patch;
mod request;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, RuleWithOperations,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) use chain::{Chain, MAX_BODY, Phase};
pub use handler::{Defaulter, Validator};
use handler::{Defaulting, Handler, Validating};
pub use request::{Admission, Operation};

use super::Endpoint;
use super::endpoint::Service;
use crate::{Error, Kind, LabelSelector};

/// What the API server does with a request when it cannot get the webhook's answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// Refuses it.
    #[default]
    Fail,
    /// Lets it through, unchanged and unchecked.
    Ignore,
}

/// The defaulters and validators of a kind, and the requests that they are to see.
///
/// Handlers run in the order that they were added, in one `Webhook` or in several for the same
/// path. Each defaulter sees what the last one left, and the first denial ends the chain.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use windlass::webhook::{Admission, Denial, Operation, Verdict, Webhook};
///
/// async fn keep(map: &ConfigMap, admission: &Admission) -> Verdict {
///     if map.immutable == Some(true) && admission.username() != "admin" {
///         return Err(Denial::forbidden("only admin may delete an immutable ConfigMap"));
///     }
///     Ok(())
/// }
///
/// let webhook = Webhook::for_kind::<ConfigMap>().operations([Operation::Delete]).validator(keep);
/// ```
#[must_use]
pub struct Webhook<K = ()> {
    plan: Plan,
    object: PhantomData<fn(K)>,
}

/// A [`Webhook`] without its type.
struct Plan {
    kind: Option<Kind>,
    operations: Vec<Operation>,
    rules: Vec<RuleWithOperations>,
    /// The rest of its entry in a webhook configuration.
    policy: MutatingWebhook,
    mutating: Stage,
    validating: Stage,
    /// Is reported when the webhook is added.
    mistake: Option<Error>,
}

struct Stage {
    path: String,
    handlers: Vec<Arc<dyn Handler>>,
}

impl Webhook {
    /// A webhook for the creates and updates of `K`, at the paths that controller-runtime uses:
    /// `/mutate-apps-v1-deployment` and `/validate-apps-v1-deployment`.
    pub fn for_kind<K: Resource<DynamicType = ()>>() -> Webhook<K> {
        let kind = Kind::of::<K>();
        let (group, version) = (kind.group(), kind.version());
        let name = format!("{}-{version}-{}", group.replace('.', "-"), kind.name().to_lowercase());
        let mut webhook = Self::named(&name).resource(group, version, &K::plural(&()));
        webhook.plan.kind = Some(kind);
        webhook
    }

    /// A webhook at `/mutate-NAME` and `/validate-NAME`, for the [resources](Self::resource) that
    /// you list. Its handlers get any `K` that serde can read: `DynamicObject` for many kinds at
    /// once, `serde_json::Value` for the raw JSON, `Scale` for a subresource.
    pub fn named<K>(name: &str) -> Webhook<K> {
        let stage = |verb| Stage { path: format!("/{verb}-{name}"), handlers: Vec::new() };
        let plan = Plan {
            kind: None,
            operations: vec![Operation::Create, Operation::Update],
            rules: Vec::new(),
            policy: MutatingWebhook {
                admission_review_versions: vec!["v1".to_owned()],
                side_effects: "None".to_owned(),
                ..Default::default()
            },
            mutating: stage("mutate"),
            validating: stage("validate"),
            mistake: None,
        };
        Webhook { plan, object: PhantomData }.failure_policy(FailurePolicy::Fail)
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Webhook<K> {
    /// Adds a handler that may change the object. It is never called for a delete.
    pub fn defaulter(mut self, defaulter: impl Defaulter<K>) -> Self
    where
        K: Serialize,
    {
        self.plan.mutating.handlers.push(Arc::new(Defaulting(defaulter, PhantomData)));
        self
    }

    /// Adds a handler that sees the object as it would be stored, and may refuse it.
    pub fn validator(mut self, validator: impl Validator<K>) -> Self {
        self.plan.validating.handlers.push(Arc::new(Validating(validator, PhantomData)));
        self
    }
}

impl<K> Webhook<K> {
    /// The operations that these handlers see, in place of create and update.
    pub fn operations(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.plan.operations = operations.into_iter().collect();
        self
    }

    /// Also asks for requests to a resource, such as `("", "v1", "pods/status")`. Any part may
    /// be `"*"`.
    pub fn resource(mut self, group: &str, version: &str, resource: &str) -> Self {
        self.plan.rules.push(RuleWithOperations {
            api_groups: Some(vec![group.to_owned()]),
            api_versions: Some(vec![version.to_owned()]),
            resources: Some(vec![resource.to_owned()]),
            ..Default::default()
        });
        self
    }

    /// Serves the defaulters at another path.
    pub fn defaulter_path(mut self, path: impl Into<String>) -> Self {
        self.plan.mutating.path = path.into();
        self
    }

    /// Serves the validators at another path.
    pub fn validator_path(mut self, path: impl Into<String>) -> Self {
        self.plan.validating.path = path.into();
        self
    }

    /// What happens to requests while the webhook is out of reach. By default they fail.
    pub fn failure_policy(mut self, policy: FailurePolicy) -> Self {
        self.plan.policy.failure_policy = Some(format!("{policy:?}"));
        self
    }

    /// How long the API server waits: from 1 to 30 seconds, and 10 by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.policy.timeout_seconds = Some(timeout.as_secs_f64().ceil() as i32);
        self
    }

    /// Sees only requests made in this very version. By default the API server also sends those
    /// made in another version, converted.
    pub fn exact_version(mut self) -> Self {
        self.plan.policy.match_policy = Some("Exact".to_owned());
        self
    }

    /// Sees only requests in the namespaces with these labels, such as `"env in (dev, test)"`.
    pub fn namespace_selector(
        mut self,
        selector: impl TryInto<LabelSelector, Error: Into<Error>>,
    ) -> Self {
        self.plan.policy.namespace_selector = self.plan.selector(selector);
        self
    }

    /// Sees only objects that have these labels, before or after the request.
    pub fn object_selector(
        mut self,
        selector: impl TryInto<LabelSelector, Error: Into<Error>>,
    ) -> Self {
        self.plan.policy.object_selector = self.plan.selector(selector);
        self
    }

    /// Sees only requests for which a CEL `expression` holds.
    pub fn match_condition(mut self, name: &str, expression: &str) -> Self {
        let condition = MatchCondition { name: name.to_owned(), expression: expression.to_owned() };
        self.plan.policy.match_conditions.get_or_insert_default().push(condition);
        self
    }

    /// Runs the defaulters once more if a later webhook changes the object.
    pub fn reinvoke(mut self) -> Self {
        self.plan.policy.reinvocation_policy = Some("IfNeeded".to_owned());
        self
    }

    /// Declares that the handlers change things besides the object, except in a
    /// [dry run](Admission::is_dry_run).
    pub fn has_side_effects(mut self) -> Self {
        self.plan.policy.side_effects = "NoneOnDryRun".to_owned();
        self
    }
}

impl<K> From<Webhook<K>> for Endpoint {
    fn from(webhook: Webhook<K>) -> Self {
        webhook.plan.into_endpoint()
    }
}

impl Plan {
    fn selector(
        &mut self,
        selector: impl TryInto<LabelSelector, Error: Into<Error>>,
    ) -> Option<meta::LabelSelector> {
        let selector =
            selector.try_into().map_err(Into::into).and_then(|selector| selector.to_api());
        selector.map_err(|error| self.mistake = Some(error)).ok()
    }

    fn into_endpoint(self) -> Endpoint {
        let stages = [(Phase::Mutating, &self.mutating), (Phase::Validating, &self.validating)];
        let in_use = stages.into_iter().filter(|(_, stage)| !stage.handlers.is_empty());
        let services = in_use.map(|(phase, stage)| {
            let chain = Chain::new(phase, &self, &stage.handlers);
            (stage.path.clone(), Service::Admission(Box::new(chain)))
        });
        Endpoint { mistake: self.mistake.clone(), ..Endpoint::new(services) }
    }
}

impl<K> fmt::Debug for Webhook<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("rules", &self.plan.rules).finish_non_exhaustive()
    }
}
