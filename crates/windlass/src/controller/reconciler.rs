//! The one function that a user writes, and the adapters that give it an object.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Action, Context, Outcome, ReconcileError};
use crate::cache::Record;
use crate::{ErrorKind, Key, Metadata, Object};

/// What a controller queues and reconciles. That is a [`Key`], unless the controller has no primary
/// kind; then any small value that can be compared and hashed will do.
pub trait Request: Clone + Eq + Hash + Debug + Send + Sync + 'static {}

impl<R: Clone + Eq + Hash + Debug + Send + Sync + 'static> Request for R {}

/// Moves the world toward the desired state for one request.
///
/// This form is told of deletions too: the object is then `None`. For the common case there is the
/// shorter [`ControllerBuilder::reconcile`](super::ControllerBuilder::reconcile).
///
/// ```
/// use k8s_openapi::api::core::v1::Secret;
/// use windlass::prelude::*;
///
/// struct Mirror {
///     vault: String,
/// }
///
/// impl Reconciler for Mirror {
///     async fn reconcile(&self, key: Key, cx: Context) -> Outcome {
///         match cx.client().get::<Secret>(&key).await? {
///             Some(_) => println!("store {key} in {}", self.vault),
///             None => println!("remove {key} from {}", self.vault),
///         }
///         Ok(Action::done())
///     }
/// }
///
/// let controller = Controller::for_kind::<Secret>().reconciler(Mirror { vault: "main".into() });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reconciler of `{R}`",
    note = "implement `Reconciler`, or pass an `async fn({R}, Context) -> Outcome`",
    note = "for an `async fn(Arc<K>, Context) -> Outcome`, call `.reconcile(..)` instead"
)]
pub trait Reconciler<R = Key>: Send + Sync + 'static {
    /// Never runs twice at once for one request. It may be dropped at any `await` if it outlasts
    /// its timeout or the grace period, or if leadership is lost.
    fn reconcile(&self, request: R, cx: Context) -> impl Future<Output = Outcome> + Send;
}

impl<R, F, Fut> Reconciler<R> for F
where
    F: Fn(R, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Outcome> + Send,
{
    fn reconcile(&self, request: R, cx: Context) -> impl Future<Output = Outcome> + Send {
        self(request, cx)
    }
}

/// A [`Reconciler`] without its type.
pub(super) trait AnyReconciler<R>: Send + Sync {
    fn call(&self, request: R, cx: Context) -> BoxFuture<'_, Outcome>;
}

impl<R: Request, T: Reconciler<R>> AnyReconciler<R> for T {
    fn call(&self, request: R, cx: Context) -> BoxFuture<'_, Outcome> {
        Box::pin(self.reconcile(request, cx))
    }
}

/// Calls `reconcile` with the primary object, if it exists.
pub(super) fn of_object<K: Object, Fut: Future<Output = Outcome> + Send + 'static>(
    reconcile: impl Fn(Arc<K>, Context) -> Fut + Send + Sync + 'static,
) -> impl Reconciler {
    let reconcile = Arc::new(reconcile);
    move |key: Key, cx: Context| {
        let reconcile = reconcile.clone();
        async move {
            match cx.primary_client().get::<K>(&key).await {
                Ok(Some(object)) => reconcile(object, cx).await,
                Ok(None) => Ok(Action::done()),
                Err(error) => unreadable(error),
            }
        }
    }
}

fn unreadable(error: crate::Error) -> Outcome {
    match error.kind() {
        // The objects went with their CRD.
        ErrorKind::UnknownKind => Ok(Action::done()),
        // Only a change can cure it, and that is a trigger.
        ErrorKind::Decode => Err(ReconcileError::terminal(error)),
        _ => Err(error.into()),
    }
}

pub(super) type Cleanup =
    Box<dyn Fn(&Arc<Record>, Context) -> BoxFuture<'static, Outcome> + Send + Sync>;

pub(super) fn cleanup<V: Object, Fut: Future<Output = Outcome> + Send + 'static>(
    cleanup: impl Fn(Arc<V>, Context) -> Fut + Send + Sync + 'static,
) -> Cleanup {
    Box::new(move |record, cx| match record.read::<V>() {
        Ok(object) => Box::pin(cleanup(object, cx)),
        Err(error) => Box::pin(std::future::ready(unreadable(error))),
    })
}

/// Puts a finalizer on each live object before `inner` sees it, and cleans up in place of `inner`
/// once the object is being deleted.
pub(super) struct Finalized<K> {
    pub(super) name: String,
    pub(super) cleanup: Cleanup,
    pub(super) inner: Box<dyn AnyReconciler<Key>>,
    pub(super) kind: std::marker::PhantomData<fn() -> K>,
}

impl<K: Object> Reconciler for Finalized<K> {
    async fn reconcile(&self, key: Key, cx: Context) -> Outcome {
        let client = cx.primary_client().into_owned();
        let found = async { client.get_record(&*client.route::<K>().await?, &key).await }.await;
        let record = match found {
            Ok(Some(record)) => record,
            Ok(None) => return self.inner.call(key, cx).await,
            Err(error) => return unreadable(error),
        };
        let object = record.read::<Metadata<K>>()?;
        let held = object.metadata.finalizers.iter().flatten().any(|name| *name == self.name);
        if !record.deleting {
            if !held {
                client.add_finalizer(&object, &self.name).await?;
            }
            return self.inner.call(key, cx).await;
        }
        if !held {
            return Ok(Action::done());
        }
        let action = (self.cleanup)(&record, cx).await?;
        if action.is_done() {
            client.remove_finalizer(&object, &self.name).await?;
        }
        Ok(action)
    }
}
