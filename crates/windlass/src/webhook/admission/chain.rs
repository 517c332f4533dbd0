//! The handlers behind one path, and how they answer an AdmissionReview.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, RuleWithOperations};
use kube::core::Status;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;
use tracing::Instrument;

use super::handler::{Changes, Handler};
use super::request::{Notes, Request};
use super::{Admission, Operation, Plan};
use crate::serve::Response;
use crate::webhook::Denial;
use crate::webhook::review::{self, Body, Outcome};
use crate::{Client, Kind, panic};

/// Room for an old and a new object of the 3 MiB that the API server accepts.
pub(crate) const MAX_BODY: usize = 7 << 20;

const GROUP: &str = "admission.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    Mutating,
    Validating,
}

#[derive(Clone)]
pub(crate) struct Chain {
    pub(crate) phase: Phase,
    kind: Option<Kind>,
    rules: Vec<RuleWithOperations>,
    policy: MutatingWebhook,
    links: Vec<Link>,
    warned_of_stray: Arc<Once>,
}

#[derive(Clone)]
struct Link {
    operations: Vec<Operation>,
    handler: Arc<dyn Handler>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: Option<SmolStr>,
    request: Request,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    uid: &'a str,
    allowed: bool,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<String, String>,
}

impl Chain {
    pub(super) fn new(phase: Phase, plan: &Plan, handlers: &[Arc<dyn Handler>]) -> Self {
        let (mut operations, mut policy) = (plan.operations.clone(), plan.policy.clone());
        match phase {
            Phase::Mutating => operations.retain(|operation| *operation != Operation::Delete),
            Phase::Validating => policy.reinvocation_policy = None,
        }
        let link = |handler: &Arc<_>| Link {
            operations: operations.clone(),
            handler: Arc::clone(handler),
        };
        Self {
            phase,
            kind: plan.kind.clone(),
            rules: plan.rules.clone(),
            policy,
            links: handlers.iter().map(link).collect(),
            warned_of_stray: Arc::new(Once::new()),
        }
    }

    /// Says why the API server would never call this chain, or would refuse its configuration.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.rules.is_empty() {
            Err("it names no resource")
        } else if self.links.iter().any(|link| link.operations.is_empty()) {
            Err("it has no operation to act on (a defaulter does not see deletes)")
        } else if self.policy.timeout_seconds.is_some_and(|seconds| !(1..=30).contains(&seconds)) {
            Err("its timeout must be from 1 to 30 seconds")
        } else {
            Ok(())
        }
    }

    /// Appends the handlers of another webhook for the same path.
    pub(crate) fn extend(&mut self, other: Self) -> Result<(), &'static str> {
        if (self.phase, &self.rules, &self.policy) != (other.phase, &other.rules, &other.policy) {
            return Err(
                "a webhook with other resources or settings has this path; give one its own",
            );
        }
        self.links.extend(other.links);
        Ok(())
    }

    /// The entry for a webhook configuration, but for its name and address.
    pub(crate) fn entry(&self) -> MutatingWebhook {
        let operations = Operation::ALL
            .into_iter()
            .filter(|&operation| self.handlers(operation).next().is_some());
        let operations = Some(operations.map(|operation| operation.as_str().to_owned()).collect());
        let rules = self.rules.iter().cloned();
        let rules =
            rules.map(|rule| RuleWithOperations { operations: Option::clone(&operations), ..rule });
        MutatingWebhook { rules: Some(rules.collect()), ..self.policy.clone() }
    }

    pub(crate) async fn answer(
        &self,
        headers: &HeaderMap,
        body: &Body,
        client: &Client,
    ) -> (Response, Outcome) {
        let refuse = |request: &Request, denial| {
            reply(&format!("{GROUP}/v1"), request, Notes::default(), Err(denial))
        };
        let Review { api_version, request } = match review::open(headers, body) {
            Ok(review) => review,
            Err(denial) => return refuse(&Request::default(), denial),
        };
        let (api_version, operation) =
            match (review::reply_version(api_version.as_deref(), GROUP), request.operation()) {
                (Ok(api_version), Ok(operation)) => (api_version, operation),
                (Ok(api_version), Err(denial)) => {
                    return reply(&api_version, &request, Notes::default(), Err(denial));
                }
                (Err(denial), _) => return refuse(&request, denial),
            };

        let admission = Admission::new(request, operation, client);
        let span = tracing::info_span!(
            "admission",
            operation = operation.as_str(),
            kind = admission.request.kind.kind.as_str(),
            namespace = admission.namespace(),
            name = admission.name(),
            user = admission.username(),
            uid = admission.uid(),
        );
        let ran = panic::contain_async(self.run(&admission)).instrument(span.clone()).await;
        let Admission { request, notes, .. } = admission;
        match ran {
            Ok(changes) => reply(&api_version, &request, notes.into_inner(), changes),
            Err(message) => {
                tracing::error!(parent: &span, "Admission handler panicked");
                let denial = Denial::internal(format!("{message} [recovered]"));
                (
                    reply(&api_version, &request, notes.into_inner(), Err(denial)).0,
                    Outcome::Panicked,
                )
            }
        }
    }

    fn handlers(&self, operation: Operation) -> impl Iterator<Item = &dyn Handler> {
        let links = self.links.iter().filter(move |link| link.operations.contains(&operation));
        links.map(|link| &*link.handler)
    }

    async fn run(&self, admission: &Admission) -> Changes {
        let handlers: Vec<_> = self.handlers(admission.operation()).collect();
        if handlers.is_empty() {
            self.warned_of_stray.call_once(|| {
                tracing::warn!("Allowing an operation that no handler of this webhook asked for");
            });
            return Ok(Vec::new());
        }
        self.check_kind(admission)?;

        let mut object = Cow::Borrowed(admission.subject()?);
        let (mut patch, mut applied) = (Vec::new(), 0);
        for handler in handlers {
            if applied < patch.len() {
                let mut value: Value = review::decode(&object, "object")?;
                json_patch::patch_unsafe(&mut value, &patch[applied..])
                    .map_err(Denial::internal)?;
                (object, applied) = (value.to_string().into(), patch.len());
            }
            patch.extend(handler.call(&object, admission).await?);
        }
        Ok(patch)
    }

    /// A derived type would decode another kind or version without complaint, and misread it.
    fn check_kind(&self, admission: &Admission) -> Result<(), Denial> {
        let sent = &admission.request.kind;
        let Some(expected) = self.kind.as_ref().filter(|_| !sent.kind.is_empty()) else {
            return Ok(());
        };
        if (expected.group(), expected.version(), expected.name())
            == (&sent.group, &sent.version, &sent.kind)
        {
            return Ok(());
        }
        let (version, sent) = (expected.version(), admission.kind());
        let message =
            format!("this path is for {expected} {version}, not {sent} {}", sent.version());
        Err(Denial::bad_request(message))
    }
}

fn reply(
    api_version: &str,
    request: &Request,
    notes: Notes,
    changes: Changes,
) -> (Response, Outcome) {
    let patch = changes.and_then(|patch| {
        let json = (!patch.is_empty()).then(|| serde_json::to_vec(&patch)).transpose();
        Ok(json.map_err(Denial::internal)?.map(|json| BASE64_STANDARD.encode(json)))
    });
    let (outcome, status, patch) = match patch {
        Ok(patch) => (Outcome::Allowed, Status { code: 200, ..Default::default() }, patch),
        Err(denial) => {
            let outcome = Outcome::of_denial(&denial);
            (
                outcome,
                denial.into_status(&request.kind.group, &request.kind.kind, &request.name),
                None,
            )
        }
    };
    let response = Answer {
        uid: &request.uid,
        allowed: matches!(outcome, Outcome::Allowed),
        status,
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch,
        warnings: notes.warnings,
        audit_annotations: notes.audit_annotations,
    };
    (review::reply(&review::Reply { api_version, kind: "AdmissionReview", response }), outcome)
}
