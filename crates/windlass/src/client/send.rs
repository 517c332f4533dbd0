//! The path that every write takes: options, the leader's fence, and telling the cache.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use serde::Deserialize;
use tokio::time::Instant;
use windlass_wire::Encoding;

use super::{Client, OwnWrite, patch};
use crate::cache::{Effect, Intent, Lands, Record, Route, SentAt};
use crate::transport::{Request, url};
use crate::{Error, Key, Result};

/// Lets the server's own timeout answer first.
const REPLY_MARGIN: Duration = Duration::from_secs(2);

pub(super) const JSON: &str = "application/json";

/// A write to one object.
pub(super) struct Write<'a> {
    /// What the user called it, for errors.
    pub(super) verb: &'static str,
    pub(super) method: Method,
    pub(super) key: Key,
    pub(super) subresource: Option<&'a str>,
    pub(super) content_type: &'static str,
    pub(super) body: Vec<u8>,
    pub(super) intent: Intent,
}

impl Write<'_> {
    pub(super) fn new(verb: &'static str, method: Method, key: Key, body: Vec<u8>) -> Self {
        Self {
            verb,
            method,
            key,
            subresource: None,
            content_type: JSON,
            body,
            intent: Intent::UNKNOWN,
        }
    }
}

impl Client {
    /// Sends a write that is answered with the object itself.
    pub(super) async fn write_object(
        &self,
        route: &Route,
        write: Write<'_>,
    ) -> Result<Arc<Record>> {
        let form = route.reply_form();
        self.write(route, write, form.accept(), |encoding, body| {
            let record = route.reply(form, encoding, body)?;
            Ok((record.clone(), effect_of(record)))
        })
        .await
    }

    /// Sends a write. `interpret` gives the caller's result, and what the reply says happened.
    pub(super) async fn write<T>(
        &self,
        route: &Route,
        write: Write<'_>,
        accept: &'static str,
        interpret: impl FnOnce(Encoding, &[u8]) -> Result<(T, Effect)>,
    ) -> Result<T> {
        let Write { verb, method, key, subresource, content_type, body, intent } = write;
        let (endpoint, lands, deleting) = (&route.endpoint, intent.lands, method == Method::DELETE);
        let writing = async {
            let path = match subresource {
                None if method == Method::POST => endpoint.collection_path(key.namespace())?,
                _ => endpoint.object_path(&key, subresource)?,
            };
            let path = url(path, self.write_parameters(&method, content_type));
            let request = Request::new(method, path).accept(accept).body(content_type, body.into());
            let sent_at = SentAt::default();
            let timeout = self.settings.write_timeout;
            let pending =
                self.cache().begin_write(route, key.clone(), intent, sent_at.clone(), timeout);

            let reply = self.send(request, sent_at).await;
            let reply = reply.and_then(|(encoding, body)| {
                interpret(encoding, &body).map_err(|error| error.with_outcome_unknown(true))
            });
            match &reply {
                Ok((_, effect)) if !self.settings.dry_run => {
                    self.note(effect, lands, deleting);
                    pending.finish(effect);
                }
                Err(error) if may_have_landed(error) => drop(pending),
                _ => pending.finish(&Effect::None),
            }
            reply.map(|(result, _)| result)
        };
        writing.await.map_err(|error| {
            let of = subresource.map(|name| format!("{name} of ")).unwrap_or_default();
            self.failed(route, error.context(format_args!("{verb} {of}{} {key}", endpoint.kind)))
        })
    }

    pub(super) async fn send(
        &self,
        request: Request,
        sent_at: SentAt,
    ) -> Result<(Encoding, Bytes)> {
        let (fence, dry_run) = (self.settings.fence.clone(), self.settings.dry_run);
        let request = request.timeout(self.settings.write_timeout + REPLY_MARGIN).guard(Arc::new(
            move || {
                fence.as_ref().map_or(Ok(()), |fence| fence())?;
                *sent_at.lock() = (!dry_run).then(Instant::now);
                Ok(())
            },
        ));
        let response = self.cache().services().transport.send(request).await?;
        let encoding = response.encoding();
        let body = response.bytes().await.map_err(|error| error.with_outcome_unknown(true))?;
        Ok((encoding, body))
    }

    pub(super) fn write_parameters(
        &self,
        method: &Method,
        content_type: &str,
    ) -> Vec<(&'static str, String)> {
        let settings = &self.settings;
        let mut parameters = vec![("timeout", format!("{}s", settings.write_timeout.as_secs()))];
        // A delete has its options in its body, and the server then ignores those in the URL.
        if method != Method::DELETE {
            let applying = content_type == patch::APPLY;
            parameters.push(("fieldManager", settings.field_manager.to_string()));
            parameters.extend(settings.dry_run.then(|| ("dryRun", "All".into())));
            parameters.extend((settings.force && applying).then(|| ("force", "true".into())));
            parameters
                .extend(settings.field_validation.map(|v| ("fieldValidation", format!("{v:?}"))));
        }
        parameters
    }

    pub(super) fn note(&self, effect: &Effect, lands: Lands, deleting: bool) {
        let Some(journal) = &self.journal else { return };
        journal.note(match effect {
            Effect::Stored(record) if !deleting => {
                let proven = lands.made(record.version);
                OwnWrite { uid: record.uid, version: Some(record.version), proven }
            }
            Effect::Stored(record) => OwnWrite { uid: record.uid, version: None, proven: false },
            Effect::Deleted(uid) => OwnWrite { uid: *uid, version: None, proven: false },
            Effect::Unseen | Effect::None => return,
        });
    }
}

pub(super) fn may_have_landed(error: &Error) -> bool {
    // An unreachable admission webhook is a 500 too, but it comes before anything is stored.
    let before_storage =
        error.status().is_some_and(|s| s.message.contains("failed calling webhook"));
    error.outcome_unknown() && !before_storage
}

/// A reply shows an object even if the write removed its last finalizer, and with that the object.
pub(super) fn effect_of(record: Arc<Record>) -> Effect {
    #[derive(Deserialize)]
    struct Object {
        metadata: Grace,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Grace {
        deletion_grace_period_seconds: Option<i64>,
    }

    if !record.deleting || record.has_finalizers {
        return Effect::Stored(record);
    }
    match record.decode().ok().and_then(|o: Object| o.metadata.deletion_grace_period_seconds) {
        Some(0) => Effect::Deleted(record.uid),
        Some(_) => Effect::Stored(record),
        // A Namespace, whose finalizers are in its spec.
        None => Effect::Unseen,
    }
}
