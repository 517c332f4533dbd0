//! Creating an object, or changing the one that exists.

use std::sync::Arc;

use super::edit::{Guard, Part};
use super::{Client, Ignore};
use crate::error::invalid;
use crate::{AsObject, Object, Result};

/// Creating and editing can each find that somebody else was quicker.
const MAX_RACES: usize = 3;

/// What [`Client::create_or_update`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Upserted {
    /// The object did not exist.
    Created,
    /// The object was changed.
    Updated,
    /// The object was as it should be.
    Unchanged,
}

impl Client {
    /// Runs `change` on the stored object of this name and saves it as [`edit`](Self::edit) does, or
    /// runs it on `initial` and creates that.
    ///
    /// `change` may set whole structs without the fields that the server defaults. That costs one
    /// request that changes nothing, and no other for an hour.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # async fn example(client: windlass::Client, named: ConfigMap) -> windlass::Result<()> {
    /// let (settings, outcome) = client
    ///     .create_or_update(&named, |settings| {
    ///         settings.data.get_or_insert_default().insert("mode".into(), "fast".into());
    ///     })
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub async fn create_or_update<K: Object>(
        &self,
        initial: &impl AsObject<K>,
        mut change: impl FnMut(&mut K) + Send,
    ) -> Result<(Arc<K>, Upserted)> {
        let initial = initial.as_object();
        let route = self.route_of::<K, K>(initial).await?;
        let key = self.key_of(&route, initial)?;
        if key.name().is_empty() {
            return Err(invalid(format!(
                "create or update {}: it has no name",
                route.endpoint.kind
            )));
        }
        let cached = route.reader(key.namespace()).is_some() && !self.settings.live;
        // What the cache lacks may still exist, behind a selector or a slow watch.
        let mut may_exist = !cached || self.get_record(&route, &key).await?.is_some();
        let mut races = 0..MAX_RACES;
        loop {
            if may_exist {
                let edited =
                    self.edit_part(&route, &key, Part::Main, Guard::default(), &mut change);
                if let Some((before, after)) = edited.await.ignore_not_found()? {
                    let changed = after.version != before;
                    return Ok((
                        after.read()?,
                        if changed { Upserted::Updated } else { Upserted::Unchanged },
                    ));
                }
            }
            let mut new = initial.clone();
            change(&mut new);
            if self.key_of(&route, &new)? != key {
                return Err(invalid(format!("create {key}: its name and namespace cannot change")));
            }
            match self.create::<K>(&new).await {
                Err(error) if error.is_already_exists() && races.next().is_some() => {
                    may_exist = true
                }
                outcome => return Ok((outcome?, Upserted::Created)),
            }
        }
    }

    /// [`create_or_update`](Self::create_or_update), which then also saves what `change` does to the
    /// status subresource.
    pub async fn create_or_patch<K: Object>(
        &self,
        initial: &impl AsObject<K>,
        mut change: impl FnMut(&mut K) + Send,
    ) -> Result<(Arc<K>, Upserted)> {
        let (object, outcome) = self.create_or_update(initial, &mut change).await?;
        if self.settings.dry_run && outcome == Upserted::Created {
            return Ok((object, outcome));
        }
        let route = self.route_of::<K, K>(&object).await?;
        let guard = Guard::same_object(object.meta());
        let (before, after) =
            self.edit_part(&route, &object.key(), Part::Status, guard, change).await?;
        let status_only = outcome == Upserted::Unchanged && after.version != before;
        Ok((after.read()?, if status_only { Upserted::Updated } else { outcome }))
    }
}
