//! `create`, `replace`, `patch` and `apply`.

use std::sync::Arc;

use http::Method;

use super::body::{apply_body, whole_body};
use super::patch::APPLY;
use super::send::Write;
use super::{Client, Patch, Settings};
use crate::cache::{Intent, Lands, Record, Route, Ties, Version};
use crate::digest::digest;
use crate::error::invalid;
use crate::{AsKey, AsObject, Key, Object, Result};

/// The server's own rule: names stay within 63 characters and spell no words.
const LONGEST_PREFIX: usize = 58;
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const NAMING_ATTEMPTS: usize = 8;

impl Client {
    /// Creates an object, and gives it as the server stored it.
    ///
    /// For a cached kind, `generateName` is completed here, as the server would. So if the reply is
    /// lost the object can be looked for, and the next list does not lead to a second one.
    pub async fn create<K: Object>(&self, object: &impl AsObject<K>) -> Result<Arc<K>> {
        let object = object.as_object();
        let (route, metadata) = (self.route_of::<K, K>(object).await?, object.meta());
        let key = self.key_of(&route, object)?;
        if metadata.resource_version.as_ref().is_some_and(|version| !version.is_empty()) {
            return Err(invalid(format!(
                "create {key}: a new object may not have a resourceVersion"
            )));
        }
        let ties = Arc::new(Ties::of_metadata(metadata));
        let send = |key, body, lands| {
            let intent = Intent { lands, ties: Some(ties.clone()) };
            self.write_object(
                &route,
                Write { intent, ..Write::new("create", Method::POST, key, body) },
            )
        };
        let prefix = metadata.generate_name.as_deref().unwrap_or_default();
        if !key.name().is_empty() || prefix.is_empty() || route.informer.is_none() {
            return send(key, whole_body(&route, object)?, Lands::IfAbsent).await?.read();
        }

        let mut object = object.clone();
        let mut attempts = 1..NAMING_ATTEMPTS;
        loop {
            let key = key.sibling(object.meta_mut().name.insert(generate_name(prefix)));
            match send(key, whole_body(&route, &object)?, Lands::AsNewName).await {
                Err(error) if error.is_already_exists() && attempts.next().is_some() => {}
                outcome => return outcome?.read(),
            }
        }
    }

    /// Replaces the stored object with exactly this one: a true PUT.
    ///
    /// This erases whatever `object` lacks, such as fields that `K` does not know or that the cache
    /// trimmed. [`update`](Self::update) does not.
    pub async fn replace<K: Object>(&self, object: &impl AsObject<K>) -> Result<Arc<K>> {
        let object = object.as_object();
        let route = self.route_of::<K, K>(object).await?;
        let (key, body) = (self.key_of(&route, object)?, whole_body(&route, object)?);
        let mut write = Write::new("replace", Method::PUT, key, body);
        if let Some(version) = object.meta().resource_version.as_ref().filter(|v| !v.is_empty()) {
            write.intent.lands = Lands::At(Version::new(version));
        }
        self.write_object(&route, write).await?.read()
    }

    /// Patches the object with this key, and gives the result.
    pub async fn patch<K: Object>(&self, key: impl AsKey, patch: Patch) -> Result<Arc<K>> {
        let route = self.route::<K>().await?;
        self.send_patch(&route, self.key(&route, key.as_key())?, None, patch).await?.read()
    }

    /// Patches the status of the object with this key, and gives the whole object.
    pub async fn patch_status<K: Object>(&self, key: impl AsKey, patch: Patch) -> Result<Arc<K>> {
        let route = self.route::<K>().await?;
        self.send_patch(&route, self.key(&route, key.as_key())?, Some("status"), patch)
            .await?
            .read()
    }

    /// Applies `intent` server-side: creates the object or sets the fields that `intent` has, and
    /// removes those that this field manager applied before and now leaves out.
    ///
    /// `null` counts as left out. A field that another manager owns is a conflict, unless the
    /// client is [forced](Self::force). A field that was also set by a create, `update` or patch
    /// belongs to that write too, and so stays when it is left out.
    ///
    /// In a reconcile, nothing is sent if the cache shows the object as the same apply left it
    /// within the last hour. A [live](Self::live) client always sends.
    pub async fn apply<K: Object>(&self, intent: &impl AsObject<K>) -> Result<Arc<K>> {
        self.apply_to(intent.as_object(), None).await
    }

    /// Applies the status of `intent` server-side.
    pub async fn apply_status<K: Object>(&self, intent: &impl AsObject<K>) -> Result<Arc<K>> {
        self.apply_to(intent.as_object(), Some("status")).await
    }

    async fn apply_to<K: Object>(&self, intent: &K, subresource: Option<&str>) -> Result<Arc<K>> {
        let route = self.route_of::<K, K>(intent).await?;
        let (key, body) = (self.key_of(&route, intent)?, apply_body(&route, intent)?);
        let conditional = intent.meta().resource_version.is_some();
        self.apply_unless_done(&route, key, subresource, body, conditional).await?.read()
    }

    async fn apply_unless_done(
        &self,
        route: &Route,
        key: Key,
        subresource: Option<&str>,
        body: Vec<u8>,
        conditional: bool,
    ) -> Result<Arc<Record>> {
        let Settings { futile_patches, field_manager, field_validation, live, dry_run, .. } =
            &*self.settings;
        let may_skip = self.journal.is_some() && !(*live || *dry_run || conditional);
        let Some(informer) = route.cached_by().filter(|_| may_skip) else {
            return self.send_apply(route, key, subresource, body).await;
        };
        let patch = digest(&(field_manager, field_validation, subresource, &body));
        let cached = informer.peek_current(route.form, key.as_key());
        if let Some(applied) = cached.filter(|state| futile_patches.holds(route, state, patch)) {
            return Ok(applied);
        }
        let applied = self.send_apply(route, key, subresource, body).await?;
        futile_patches.remember(route, &applied, patch);
        Ok(applied)
    }

    pub(crate) async fn send_apply(
        &self,
        route: &Route,
        key: Key,
        subresource: Option<&str>,
        body: Vec<u8>,
    ) -> Result<Arc<Record>> {
        self.send_patch(route, key, subresource, Patch { content_type: APPLY, body: Ok(body) })
            .await
    }

    async fn send_patch(
        &self,
        route: &Route,
        key: Key,
        subresource: Option<&str>,
        Patch { content_type, body }: Patch,
    ) -> Result<Arc<Record>> {
        let verb = if content_type == APPLY { "apply" } else { "patch" };
        let write =
            Write { subresource, content_type, ..Write::new(verb, Method::PATCH, key, body?) };
        self.write_object(route, write).await
    }
}

fn generate_name(prefix: &str) -> String {
    let letter = || fastrand::choice(SUFFIX_LETTERS.as_bytes()).map(|letter| *letter as char);
    let prefix = &prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)];
    prefix.chars().chain(std::iter::from_fn(letter).take(5)).collect()
}
