//! `update` and `edit`: typed changes that erase nothing.
//!
//! The change is the difference between the typed object before and after. It is carried over to
//! the JSON that the server holds, and sent as a merge patch that names the resourceVersion.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use kube::core::{ObjectMeta, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::patch::MERGE;
use super::send::Write;
use super::{Client, to_json};
use crate::cache::{Form, Intent, Lands, Record, Route, Uid, Version};
use crate::digest::digest;
use crate::error::invalid;
use crate::merge::{carry_over, merge_patch, parse_changed};
use crate::{AsKey, AsObject, Backoff, Error, Exponential, Key, Object, Result, WithStatus};

const MAX_CONFLICTS: u32 = 12;
const CONFLICT_BACKOFF: Exponential =
    Exponential::new(Duration::from_millis(2), Duration::from_millis(500));

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Main,
    Status,
}

/// The state of an object that a change starts from.
pub(super) struct Basis {
    /// As this client's readers see it.
    pub(super) seen: Arc<Record>,
    /// As the server sent it, if that is at hand.
    whole: Arc<Record>,
}

/// Which object an edit may touch.
#[derive(Clone, Copy, Default)]
pub(super) struct Guard {
    uid: Option<Uid>,
    generation: Option<i64>,
    /// That of the caller's copy.
    version: Option<Version>,
}

impl Guard {
    pub(super) fn same_object(metadata: &ObjectMeta) -> Self {
        let version = metadata.resource_version.as_deref().map(Version::new);
        Self { uid: metadata.uid.as_deref().map(Uid::new), generation: None, version }
    }

    fn objection(self, record: &Record) -> Option<&'static str> {
        if self.uid.is_some_and(|uid| uid != record.uid) {
            Some("it was deleted and created again")
        } else if self.generation.is_some_and(|generation| generation < record.generation) {
            Some("its spec has changed since it was read")
        } else {
            None
        }
    }
}

impl Client {
    /// Saves the changes that were made to `object` since it was read, and fails with a conflict if
    /// anyone else has changed it meanwhile.
    ///
    /// Only what differs is sent, so fields that `K` does not know or the cache trimmed survive,
    /// inside list items too. If nothing differs, nothing is sent.
    pub async fn update<K: Object>(&self, object: &impl AsObject<K>) -> Result<Arc<K>> {
        self.update_part(object.as_object(), Part::Main).await
    }

    /// [`update`](Self::update) for the status subresource.
    pub async fn update_status<K: Object>(&self, object: &impl AsObject<K>) -> Result<Arc<K>> {
        self.update_part(object.as_object(), Part::Status).await
    }

    /// Runs `change` on the newest copy of `object` and saves the result as [`update`](Self::update)
    /// does. On a conflict it reads the object from the server and runs `change` again.
    ///
    /// It never touches another object of the same name: that is a conflict.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # async fn example(client: windlass::Client, map: ConfigMap) -> windlass::Result<()> {
    /// client.edit(&map, |map| map.immutable = Some(true)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn edit<K: Object>(
        &self,
        object: &impl AsObject<K>,
        change: impl FnMut(&mut K) + Send,
    ) -> Result<Arc<K>> {
        let object = object.as_object();
        let route = self.route_of::<K, K>(object).await?;
        let (key, guard) = (self.key_of(&route, object)?, Guard::same_object(object.meta()));
        self.edit_part(&route, &key, Part::Main, guard, change).await?.1.read()
    }

    /// [`edit`](Self::edit) for the status, which starts from its default if there is none.
    ///
    /// The status is taken to describe the spec of `object`. If the spec has changed since, this
    /// writes nothing and fails with a conflict, which a controller answers by reconciling again.
    pub async fn edit_status<K: WithStatus<Origin>, Origin>(
        &self,
        object: &impl AsObject<K>,
        mut change: impl FnMut(&mut K::Status) + Send,
    ) -> Result<Arc<K>> {
        let object = object.as_object();
        let route = self.route_of::<K, K>(object).await?;
        let key = self.key_of(&route, object)?;
        let guard =
            Guard { generation: object.meta().generation, ..Guard::same_object(object.meta()) };
        let mut change = |record: &Arc<Record>| {
            let before = record.read::<K>()?;
            let mut status = before.status_field().cloned().unwrap_or_default();
            change(&mut status);
            Ok((
                to_json(&OnlyStatus { status: before.status_field() })?,
                to_json(&OnlyStatus { status: Some(&status) })?,
            ))
        };
        self.edit_record(&route, &key, Part::Status, guard, &mut change).await?.1.read()
    }

    async fn update_part<K: Object>(&self, object: &K, part: Part) -> Result<Arc<K>> {
        let route = self.route_of::<K, K>(object).await?;
        let key = self.key_of(&route, object)?;
        let Some(version) = object.meta().resource_version.as_deref().map(Version::new) else {
            let message =
                format!("update {key}: it has no resourceVersion; read it first, or apply it");
            return Err(invalid(message));
        };
        let cached = self.cached_basis(&route, &key).await?;
        let basis = match cached.filter(|basis| basis.seen.version == version) {
            Some(basis) => basis,
            None => self.live_basis(&route, &key).await?,
        };
        if basis.seen.version != version {
            return Err(modified(&route, &key));
        }
        let before = to_json(&*basis.seen.read::<K>()?)?;
        self.commit(&route, &basis, part, &before, &to_json(object)?).await?.read()
    }

    /// Gives the state that was changed, and the result.
    pub(super) async fn edit_part<K: Object>(
        &self,
        route: &Route,
        key: &Key,
        part: Part,
        guard: Guard,
        mut change: impl FnMut(&mut K) + Send,
    ) -> Result<(Version, Arc<Record>)> {
        let mut change = |record: &Arc<Record>| {
            let before = record.read::<K>()?;
            let mut after = K::clone(&before);
            change(&mut after);
            Ok((to_json(&*before)?, to_json(&after)?))
        };
        self.edit_record(route, key, part, guard, &mut change).await
    }

    async fn edit_record(
        &self,
        route: &Route,
        key: &Key,
        part: Part,
        guard: Guard,
        change: &mut Change<'_>,
    ) -> Result<(Version, Arc<Record>)> {
        let mut cached = match self.settings.live {
            true => None,
            false => self.cached_basis(route, key).await?,
        };
        // The cache may be behind the caller's copy, even with an earlier object of this name.
        cached.take_if(|Basis { seen, .. }| {
            guard.uid.is_some_and(|uid| uid != seen.uid) || guard.version > Some(seen.version)
        });
        let mut conflicts = 0;
        loop {
            let basis = match cached.take() {
                Some(basis) => basis,
                None => self.live_basis(route, key).await?,
            };
            if let Some(objection) = guard.objection(&basis.seen) {
                let kind = &route.endpoint.kind;
                return Err(Error::superseded(format!("edit {kind} {key}: {objection}")));
            }
            let (before, after) = change(&basis.seen)?;
            match self.commit(route, &basis, part, &before, &after).await {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                outcome => return Ok((basis.seen.version, outcome?)),
            }
            if conflicts > 1 {
                tokio::time::sleep(CONFLICT_BACKOFF.delay(conflicts)).await;
            }
        }
    }

    async fn cached_basis(&self, route: &Route, key: &Key) -> Result<Option<Basis>> {
        let Some(informer) = route.reader(key.namespace()) else { return Ok(None) };
        let record = informer.get(route.form, key.as_key()).await?;
        Ok(record.map(|record| Basis { seen: record.clone(), whole: record }))
    }

    async fn live_basis(&self, route: &Route, key: &Key) -> Result<Basis> {
        let form = if route.form == Form::Metadata { route.form } else { Form::Json };
        let whole = self.get_live(route, form, key).await?;
        let intake = route.cached_intake(key.namespace());
        Ok(Basis { seen: intake.map_or(Ok(whole.clone()), |intake| intake.adopt(&whole))?, whole })
    }

    /// Sends the difference between two JSON texts of the typed object, if there is one.
    async fn commit(
        &self,
        route: &Route,
        basis: &Basis,
        part: Part,
        before: &[u8],
        after: &[u8],
    ) -> Result<Arc<Record>> {
        let Basis { seen, whole } = basis;
        if before == after {
            return Ok(seen.clone());
        }
        let exact = match whole.exact_text() {
            // An object that is nested too deeply to decode must still get rid of its finalizers.
            Err(_) if route.form == Form::Metadata => {
                Some(to_json(&whole.decode::<Head<Value>>()?)?.into())
            }
            exact => exact?,
        };
        let mut source = whole.clone();
        let patch = match exact {
            Some(stored) => part.patch(&seen.key, [&stored, before, after])?,
            // Whether there is a change can be told without asking the server.
            None if part.patch(&seen.key, [before, before, after])?.is_none() => None,
            None => match self.get_live(route, Form::Json, &seen.key).await? {
                live if live.version == seen.version => {
                    source = live;
                    let stored = source.exact_text()?.unwrap_or_default();
                    part.patch(&seen.key, [&stored, before, after])?
                }
                _ => return Err(modified(route, &seen.key)),
            },
        };
        let Some(mut patch) = patch else { return Ok(seen.clone()) };
        let moves =
            ["labels", "ownerReferences"].iter().any(|f| patch["metadata"].get(f).is_some());
        let Some(fields) = patch.as_object_mut() else {
            return Err(invalid("an object is not a map"));
        };
        let metadata = fields.entry("metadata").or_insert(Value::Null);
        metadata["resourceVersion"] =
            source.decode::<Head<Versioned>>()?.metadata.resource_version.into();

        let body = to_json(&patch)?;
        let futile = &self.settings.futile_patches;
        let digest = digest(&(part, &body));
        if futile.holds(route, seen, digest) {
            return Ok(seen.clone());
        }
        let write = Write {
            subresource: (part == Part::Status).then_some("status"),
            content_type: MERGE,
            intent: Intent {
                lands: Lands::At(seen.version),
                ties: (!moves).then(|| seen.ties.clone()),
            },
            ..Write::new("update", Method::PATCH, seen.key.clone(), body)
        };
        let result = self.write_object(route, write).await?;
        if result.version == seen.version && !result.deleting && !self.settings.dry_run {
            futile.remember(route, seen, digest);
        }
        Ok(result)
    }
}

#[derive(Serialize)]
struct OnlyStatus<'a, S> {
    status: Option<&'a S>,
}

#[derive(Deserialize, Serialize)]
struct Head<M> {
    metadata: M,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    resource_version: Option<String>,
}

/// Gives the JSON of a record's typed object before and after a change.
type Change<'a> = dyn FnMut(&Arc<Record>) -> Result<(Vec<u8>, Vec<u8>)> + Send + 'a;

impl Part {
    /// The merge patch for a change to this part, from the stored JSON and that before and after.
    fn patch(self, key: &Key, texts: [&[u8]; 3]) -> Result<Option<Value>> {
        let [stored, mut before, mut after] = parse_changed(texts)
            .map_err(|cause| invalid(format!("update {key}")).with_source(cause))?;
        [&mut before, &mut after].into_iter().for_each(|object| self.confine(object));
        let renamed = |field| before["metadata"][field] != after["metadata"][field];
        if renamed("name") || renamed("namespace") && !after["metadata"]["namespace"].is_null() {
            return Err(invalid(format!("update {key}: its name and namespace cannot change")));
        }
        Ok(merge_patch(&stored, &carry_over(&stored, &before, &after)))
    }

    /// Drops what this kind of write may not change.
    fn confine(self, object: &mut Value) {
        let Some(object) = object.as_object_mut() else { return };
        object.retain(|name, _| match self {
            Self::Main => name != "apiVersion" && name != "kind",
            Self::Status => name == "status",
        });
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|name, _| name != "managedFields" && name != "resourceVersion");
        }
    }
}

/// The conflict that the server would answer with.
fn modified(route: &Route, key: &Key) -> Error {
    let status = Status::failure("it was changed since it was read", "Conflict").with_code(409);
    Error::from_status(status).context(format_args!("update {} {key}", route.endpoint.kind))
}
