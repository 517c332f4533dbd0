//! Reconciling a primary kind: reading the object, and keeping finalizers on it.

use std::marker::PhantomData;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::reconciler::AnyReconciler;
use super::{Action, Context, Outcome, ReconcileError, Reconciler};
use crate::cache::{Record, Route, View};
use crate::{Client, Error, ErrorKind, Ignore, Key, Metadata, Object, Result};

/// A user's function of an object, without the type of its view.
pub(super) type OnObject =
    Box<dyn Fn(&Arc<Record>, Context) -> BoxFuture<'static, Outcome> + Send + Sync>;

pub(super) fn on_object<V: Object, Fut: Future<Output = Outcome> + Send + 'static>(
    function: impl Fn(Arc<V>, Context) -> Fut + Send + Sync + 'static,
) -> OnObject {
    Box::new(move |record, cx| match record.read::<V>() {
        Ok(object) => Box::pin(function(object, cx)),
        // Only a change can cure it, and that is a trigger.
        Err(error) => Box::pin(std::future::ready(Err(ReconcileError::terminal(error)))),
    })
}

pub(super) struct Finalizer {
    pub(super) name: String,
    pub(super) cleanup: OnObject,
    /// What `cleanup` takes, which may be more than the controller watches.
    pub(super) view: View,
}

/// The two forms of a user's reconciler.
pub(super) enum Form {
    Object(OnObject),
    Key(Box<dyn AnyReconciler<Key>>),
}

/// Reads the object once, so that the state which has the finalizers is the one that is reconciled.
pub(super) struct OfPrimary<K> {
    pub(super) form: Form,
    pub(super) finalizers: Vec<Finalizer>,
    pub(super) kind: PhantomData<fn() -> K>,
}

impl<K: Object> Reconciler for OfPrimary<K> {
    async fn reconcile(&self, key: Key, cx: Context) -> Outcome {
        let client = cx.primary_client();
        let mut record = match client.route::<K>().await {
            Ok(route) => read(&client, &route, &key).await?,
            Err(error) if error.kind() == ErrorKind::UnknownKind => None,
            Err(error) => return Err(error.into()),
        };
        if !self.finalizers.is_empty() {
            if let Some(live) = record.take_if(|record| !record.deleting) {
                record = Box::pin(self.hold(&client, live)).await?;
            }
            if let Some(record) = record.as_ref().filter(|record| record.deleting) {
                return Box::pin(self.clean_up(&client, record, &cx)).await;
            }
        }
        match (&self.form, record) {
            (Form::Key(reconciler), _) => reconciler.call(key, cx).await,
            (Form::Object(reconcile), Some(record)) => reconcile(&record, cx).await,
            (Form::Object(_), None) => Ok(Action::done()),
        }
    }
}

async fn read(client: &Client, route: &Route, key: &Key) -> Result<Option<Arc<Record>>> {
    let unserved = |error: &Error| error.kind() == ErrorKind::UnknownKind;
    let problem = || route.informer.as_ref()?.problem();
    match client.get_record(route, key).await {
        // The objects went with their CRD. One 404 does not prove that: a gateway may have sent it.
        Err(error) if unserved(&error) && problem().as_ref().is_some_and(unserved) => Ok(None),
        found => found,
    }
}

impl<K: Object> OfPrimary<K> {
    /// Gives the object with the finalizers on it, unless it was deleted first.
    async fn hold(
        &self,
        client: &Client,
        record: Arc<Record>,
    ) -> Result<Option<Arc<Record>>, ReconcileError> {
        let object = record.read::<Metadata<K>>()?;
        if self.finalizers.iter().all(|finalizer| finalizer.is_on(&object)) {
            return Ok(Some(record));
        }
        // Nothing will be made for an object that does not decode, so nothing may hold it.
        record.read::<K>().map_err(ReconcileError::terminal)?;
        let names = Vec::from_iter(self.finalizers.iter().map(|finalizer| &*finalizer.name));
        Ok(client.add_finalizers(&*object, &names).await.ignore_not_found()?)
    }

    async fn clean_up(&self, client: &Client, record: &Arc<Record>, cx: &Context) -> Outcome {
        let object = record.read::<Metadata<K>>()?;
        for finalizer in self.finalizers.iter().filter(|finalizer| finalizer.is_on(&object)) {
            let Some(record) = self.completed(client, record, &finalizer.view).await? else {
                break;
            };
            let action = (finalizer.cleanup)(&record, cx.clone()).await?;
            if !action.is_done() {
                return Ok(action);
            }
            client.remove_finalizer(&object, &finalizer.name).await?;
        }
        Ok(Action::done())
    }

    /// `record` with all that `view` needs, unless its object has gone.
    async fn completed(
        &self,
        client: &Client,
        record: &Arc<Record>,
        view: &View,
    ) -> Result<Option<Arc<Record>>> {
        if record.serves(view.form) {
            return Ok(Some(record.clone()));
        }
        let route = client.route::<K>().await?;
        let whole = client.get_live(&route, view.form, &record.key).await.ignore_not_found()?;
        Ok(whole.filter(|whole| whole.uid == record.uid))
    }
}

impl Finalizer {
    fn is_on<K>(&self, object: &Metadata<K>) -> bool {
        object.metadata.finalizers.iter().flatten().any(|name| *name == self.name)
    }
}
