//! Deleting one object, or many.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Preconditions};
use kube::core::ObjectMeta;
use serde::Deserialize;
use windlass_wire::{Encoding, Envelope, ListDecoder, Schema};

use super::send::{JSON, Write, effect_of, may_have_landed};
use super::{Client, Ignore, to_json};
use crate::cache::{Effect, Form, Intake, Intent, Lands, Route, SentAt, Uid, unreadable};
use crate::error::invalid;
use crate::transport::{Request, url};
use crate::{AsKey, AsObject, FieldSelector, Key, Metadata, Object, Query, Result};

/// How to delete.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeleteOptions {
    propagation: Option<Propagation>,
    grace_period: Option<Duration>,
    uid: Option<String>,
    resource_version: Option<String>,
}

/// What happens to the objects that a deleted object owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Propagation {
    /// They are collected after it has gone. This is the default, for Jobs too.
    Background,
    /// It stays until they have been collected.
    Foreground,
    /// They stay, without their reference to it.
    Orphan,
}

impl DeleteOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what happens to dependents.
    pub fn propagation(mut self, propagation: Propagation) -> Self {
        self.propagation = Some(propagation);
        self
    }

    /// Gives a Pod this long to stop, in place of its own grace period.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.grace_period = Some(period);
        self
    }

    /// Fails with a conflict unless the object has this uid.
    pub fn if_uid(mut self, uid: impl Into<String>) -> Self {
        self.uid = Some(uid.into());
        self
    }

    /// Fails with a conflict unless the object is at this resourceVersion.
    pub fn if_resource_version(mut self, version: impl Into<String>) -> Self {
        self.resource_version = Some(version.into());
        self
    }
}

impl Client {
    /// Deletes `object`, and never a later one of the same name: that is a conflict.
    pub async fn delete<K: Object>(&self, object: &impl AsObject<K>) -> Result<()> {
        self.delete_with(object, DeleteOptions::new()).await
    }

    /// [`delete`](Self::delete) with options.
    pub async fn delete_with<K: Object>(
        &self,
        object: &impl AsObject<K>,
        mut options: DeleteOptions,
    ) -> Result<()> {
        let object = object.as_object();
        let route = self.route_of::<K, K>(object).await?;
        options.uid = options.uid.or_else(|| object.meta().uid.clone());
        self.send_delete(&route, self.key_of(&route, object)?, options).await
    }

    /// Deletes whichever object has this key.
    pub async fn delete_by_key<K: Object>(
        &self,
        key: impl AsKey,
        options: DeleteOptions,
    ) -> Result<()> {
        let route = self.route::<K>().await?;
        self.send_delete(&route, self.key(&route, key.as_key())?, options).await
    }

    /// Deletes the objects that match.
    ///
    /// A query with no selector, owner or index is refused unless it says
    /// [`allow_empty_selector`](Query::allow_empty_selector), so a selector that turns out empty deletes nothing.
    /// Selecting by label or field takes one request, the `deletecollection` right, and for a
    /// namespaced kind a namespace. By owner or index it takes a delete for each object.
    pub async fn delete_all<K: Object>(&self, query: Query, options: DeleteOptions) -> Result<()> {
        let route = self.route::<Metadata<K>>().await?;
        let (query, kind) = (self.scope(&route, query)?, &route.endpoint.kind);
        let refuse = |cause| Err(invalid(format!("delete all {kind}: {cause}")));
        if !query.suits_server() {
            let mut records = Vec::new();
            self.visit(&route, query, &mut |record| records.push(record.clone())).await?;
            for record in records {
                let Metadata::<K> { metadata, .. } = record.decode()?;
                self.delete_if_present(&route, &metadata, options.clone()).await?;
            }
            Ok(())
        } else if !query.has_selector() && !query.unselective_on_purpose {
            refuse("the selector is empty; use Query::allow_empty_selector if that is meant")
        } else if route.endpoint.namespaced && query.namespace.is_empty() {
            refuse("the server does this in one namespace at a time")
        } else {
            let deleting = self.delete_collection(&route, &query, options).await;
            deleting
                .map_err(|error| self.failed(&route, error.context(format!("delete all {kind}"))))
        }
    }

    /// Deletes the object with this metadata, unless it has gone or given way to another.
    pub(crate) async fn delete_if_present(
        &self,
        route: &Route,
        metadata: &ObjectMeta,
        options: DeleteOptions,
    ) -> Result<()> {
        let ObjectMeta { namespace, name, uid, .. } = metadata.clone();
        let key = Key::new(namespace.unwrap_or_default(), name.unwrap_or_default());
        let only_by_uid = options.resource_version.is_none();
        match self
            .send_delete(route, key, DeleteOptions { uid, ..options })
            .await
            .ignore_not_found()
        {
            Err(error) if !(error.is_conflict() && only_by_uid) => Err(error),
            _ => Ok(()),
        }
    }

    async fn send_delete(&self, route: &Route, key: Key, options: DeleteOptions) -> Result<()> {
        let expected = options.uid.as_deref().map(Uid::new);
        let write = Write::new("delete", Method::DELETE, key, self.delete_body(route, options)?);
        let form = route.reply_form();
        self.write(route, write, form.accept(), |encoding, body| {
            let effect = match status_in(encoding, body)? {
                Some(status) => {
                    let uid = status.details.and_then(|details| details.uid);
                    uid.as_deref()
                        .map(Uid::new)
                        .or(expected)
                        .map_or(Effect::Unseen, Effect::Deleted)
                }
                None => match route.reply(form, encoding, body)? {
                    record if record.deleting => effect_of(record),
                    record => Effect::Deleted(record.uid),
                },
            };
            Ok(((), effect))
        })
        .await
    }

    async fn delete_collection(
        &self,
        route: &Route,
        query: &Query,
        options: DeleteOptions,
    ) -> Result<()> {
        let mut parameters = self.write_parameters(&Method::DELETE, JSON);
        parameters.extend(query.parameters());
        let path = url(route.endpoint.collection_path(&query.namespace)?, parameters);
        let request =
            Request::new(Method::DELETE, path).body(JSON, self.delete_body(route, options)?.into());

        let sent_at = SentAt::default();
        let timeout = self.settings.write_timeout;
        let begin =
            |key| self.cache().begin_write(route, key, Intent::UNKNOWN, sent_at.clone(), timeout);
        // If the reply is lost, these are the objects that a read could wrongly show.
        let mut at_risk = Vec::new();
        if let Some(informer) = route.reader(&query.namespace) {
            let mut wider = query.clone();
            wider.fields = FieldSelector::default();
            informer
                .list(Form::Metadata, &wider, &mut |record| at_risk.push(record.key.clone()))
                .await?;
        }
        let at_risk: Vec<_> = at_risk.into_iter().map(begin).collect();

        let reply = self.send(request.accept(JSON), sent_at.clone()).await;
        if reply.as_ref().is_err_and(may_have_landed) {
            return reply.map(drop);
        }
        // A refusal may come after some objects were deleted, so it too leaves them all to check.
        let effect = if self.settings.dry_run { Effect::None } else { Effect::Unseen };
        at_risk.into_iter().for_each(|pending| pending.finish(&effect));
        for (key, uid) in deleted_objects(route, reply?.1)? {
            self.note(&Effect::Deleted(uid), Lands::Anytime, true);
            begin(key).finish(&effect);
        }
        Ok(())
    }

    fn delete_body(&self, route: &Route, options: DeleteOptions) -> Result<Vec<u8>> {
        let DeleteOptions { propagation, grace_period, uid, resource_version } = options;
        // The server's default for these two kinds is to leave their Pods behind.
        let kind = &route.endpoint.kind;
        let orphans =
            matches!((kind.group(), kind.name()), ("batch", "Job") | ("", "ReplicationController"));
        let propagation = propagation.or(orphans.then_some(Propagation::Background));
        let seconds = |period: Duration| period.as_secs_f64().ceil() as i64;
        to_json(&meta::DeleteOptions {
            dry_run: self.settings.dry_run.then(|| vec!["All".into()]),
            grace_period_seconds: grace_period.map(seconds),
            preconditions: Some(Preconditions { uid, resource_version }),
            propagation_policy: propagation.map(|propagation| format!("{propagation:?}")),
            ..Default::default()
        })
    }
}

/// A delete is answered with the object or with a Status, depending on the kind.
fn status_in(encoding: Encoding, body: &[u8]) -> Result<Option<meta::Status>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Types {
        api_version: String,
        kind: String,
    }

    let schema = Schema::new("v1", "Status");
    let status = match encoding {
        Encoding::Protobuf => {
            let envelope = Envelope::open(body).map_err(unreadable)?;
            (envelope.kind == "Status").then_some(envelope.object)
        }
        Encoding::Json => {
            let types: Types = schema.decode(encoding, body).map_err(unreadable)?;
            (types.api_version == "v1" && types.kind == "Status").then_some(body)
        }
    };
    status.map(|status| schema.decode(encoding, status).map_err(unreadable)).transpose()
}

/// The reply shows the objects as they were before, and not whether finalizers hold them.
fn deleted_objects(route: &Route, body: Bytes) -> Result<Vec<(Key, Uid)>> {
    let mut objects = Vec::new();
    if status_in(Encoding::Json, &body)?.is_none() {
        let mut ingest =
            Intake::plain(&route.endpoint.kind, false).open(Form::Json, Encoding::Json);
        let mut list = ListDecoder::new(Encoding::Json);
        list.push(body);
        while let Some(item) = list.next_item().map_err(unreadable)? {
            let record = ingest.record(item, None)?;
            objects.push((record.key.clone(), record.uid));
        }
    }
    Ok(objects)
}
