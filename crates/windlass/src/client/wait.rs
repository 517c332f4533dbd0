//! Waiting for an object to reach a state.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Client;
use crate::cache::{Services, View};
use crate::health::Health;
use crate::{
    AsKey, Cache, CacheConfig, CacheOptions, Error, ErrorKind, FieldSelector, Key, Metrics, Object,
    Result,
};

/// While the watch works these looks are answered from memory; if it does not, they poll.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

impl Client {
    /// Waits until `condition` holds for the object with this key, which is `None` while there is no
    /// such object, and gives the object in that state.
    ///
    /// It watches this one object if the kind is not cached, and outlasts broken connections. A state
    /// that passes quickly may be missed. A reconciler should rather return and be triggered again.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use std::time::Duration;
    /// # async fn example(client: windlass::Client) -> windlass::Result<()> {
    /// client.wait_for::<Pod>(("shop", "web-0"), Duration::from_secs(60), |pod| pod.is_none()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn wait_for<K: Object>(
        &self,
        key: impl AsKey,
        timeout: Duration,
        mut condition: impl FnMut(Option<&K>) -> bool + Send,
    ) -> Result<Option<Arc<K>>> {
        let route = self.route::<K>().await?;
        let (key, kind) = (self.key(&route, key.as_key())?, route.endpoint.kind.clone());
        let view =
            View { kind: kind.clone(), endpoint: Some(route.endpoint.clone()), form: route.form };
        let shared = route.reader(key.namespace()).is_some_and(|i| i.tells_all_of(key.namespace()));
        let own_cache =
            (!shared || self.settings.live).then(|| self.cache_of_one(&key)).transpose()?;
        let informer = own_cache.as_ref().unwrap_or(self.cache()).watch(&view);

        let changed = Arc::new(Notify::new());
        let (notify, watched) = (changed.clone(), key.clone());
        let _subscription = informer.listen(Box::new(move |delta| {
            if delta.latest().key == watched {
                notify.notify_one();
            }
        }));
        let driving = own_cache.map(|cache| cache.run(CancellationToken::new()));
        let looking = async {
            loop {
                match informer.get(view.form, key.as_key()).await {
                    Ok(record) => {
                        let object = record.map(|record| record.read::<K>()).transpose()?;
                        if condition(object.as_deref()) {
                            return Ok(object);
                        }
                    }
                    Err(error) if error.code().is_some_and(|code| code < 429) => return Err(error),
                    Err(error) => tracing::debug!(%error, "still waiting"),
                }
                _ = tokio::time::timeout(LOOK_AGAIN_AFTER, changed.notified()).await;
            }
        };
        tokio::select! {
            outcome = looking => outcome,
            Some(()) = futures::future::OptionFuture::from(driving) => Err(Error::new(ErrorKind::Other, "the watch ended")),
            () = tokio::time::sleep(timeout) => {
                let problem = informer.problem().map(|error| format!(": {error}")).unwrap_or_default();
                let message = format!("{kind} {key} did not reach the awaited state in {timeout:?}{problem}");
                Err(Error::new(ErrorKind::Timeout, message))
            }
        }
    }

    /// A cache that holds at most the object with `key`, and is no part of the manager's health.
    fn cache_of_one(&self, key: &Key) -> Result<Cache> {
        let mut options =
            CacheOptions::new().fields(FieldSelector::equals("metadata.name", key.name())?);
        if !key.namespace().is_empty() {
            options = options.namespaces([key.namespace()]);
        }
        let Services { transport, mapper, .. } = self.cache().services();
        let config = CacheConfig::new().defaults(options);
        Cache::new(config, transport.clone(), mapper.clone(), Metrics::default(), Health::default())
    }
}
