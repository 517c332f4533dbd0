//! The one function that a user writes.

use std::fmt::Debug;
use std::hash::Hash;

use futures::future::BoxFuture;

use super::{Context, Outcome};
use crate::Key;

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
