//! One reconcile in place of a running controller, for tests.

use std::any::{Any, type_name};
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::context::{ReconcileId, Surroundings};
use super::reconciler::AnyReconciler;
use super::{Cause, Context, Controller, Outcome, Request, Trigger};
use crate::error::invalid;
use crate::{Cluster, Result};

pub(super) struct SingleRun {
    request: Box<dyn Any + Send>,
    outcome: oneshot::Sender<Result<Outcome>>,
}

/// Fills the caches that `controller` watches, and reconciles `request` once. A panic is not caught.
pub async fn reconcile_once(
    mut controller: Controller,
    cluster: &Cluster,
    request: impl Request,
) -> Result<Outcome> {
    let (outcome, received) = oneshot::channel();
    controller.settings.single_run = Some(SingleRun { request: Box::new(request), outcome });
    controller.bind(cluster, cluster.client().clone())?.run(CancellationToken::new()).await;
    received.await.map_err(|_| invalid("the controller did not start"))?
}

impl SingleRun {
    pub(super) async fn perform<R: Request>(
        self,
        reconciler: &dyn AnyReconciler<R>,
        controller: Arc<Surroundings>,
    ) {
        let (client, trigger) = (controller.client.clone(), Trigger::new(Cause::External));
        let cx = Context { controller, client, trigger, attempt: 1, id: ReconcileId(0) };
        let _ = self.outcome.send(match self.request.downcast::<R>() {
            Ok(request) => Ok(reconciler.call(*request, cx).await),
            Err(_) => Err(invalid(format!("this controller reconciles a {}", type_name::<R>()))),
        });
    }
}
