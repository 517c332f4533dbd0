//! The controller against the in-memory API server. `tests/cluster.rs` runs it against a real one.

use std::time::Duration;

use serde_json::json;
use windlass::Patch;
use windlass_test::{Convergence, MemoryServer, Requests};

use super::*;

fn server_with_widget(replicas: u32) -> (MemoryServer, Widget) {
    let server = MemoryServer::new().crd::<Widget>();
    let widget = server.add(Widget::new("web", WidgetSpec { replicas, image: None }));
    (server, widget)
}

#[tokio::test(start_paused = true)]
async fn the_finalizer_goes_on_before_any_pod_is_made() {
    let (server, widget) = server_with_widget(1);

    let run = server.reconcile(controller(), widget.key()).await;

    assert_eq!(run.outcome.unwrap(), Action::done());
    assert_eq!(run.writes[..2], ["patch widgets default/web", "create pods default/web-*"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_pod_is_replaced() -> windlass::Result<()> {
    let (server, _) = server_with_widget(3);
    let operator = server.run(controller());
    operator.idle().await;

    server.client().delete(&server.list::<Pod>()[0]).await?;
    operator.idle().await;

    assert_eq!(server.list::<Pod>().len(), 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_status_counts_ready_pods() -> windlass::Result<()> {
    let (server, _) = server_with_widget(2);
    let operator = server.run(controller());
    operator.idle().await;

    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    server.client().patch_status::<Pod>(server.list::<Pod>()[0].key(), Patch::merge(ready)).await?;
    operator.idle().await;

    let status = server.get::<Widget>("web").unwrap().status.unwrap();
    assert_eq!((status.replicas, status.available_replicas), (2, 1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn lagging_watches_and_a_lost_reply_cause_no_surplus() {
    let (server, _) = server_with_widget(3);
    let _lag = server.on(Requests::watches()).lag(Duration::from_secs(20));
    let _lost = server.on(Requests::create::<Pod>()).times(1).drop_reply();

    server.run(controller()).idle().await;

    assert_eq!(server.log().count(Requests::create::<Pod>()), 3);
}

#[tokio::test(start_paused = true)]
async fn creation_and_deletion_converge_wherever_they_are_interrupted() -> anyhow::Result<()> {
    let (server, widget) = server_with_widget(2);
    let created = Convergence::of(controller).check(&server).await?;
    assert_eq!(created.list::<Pod>().len(), 2);

    created.client().delete(&widget).await?;
    let deleted = Convergence::of(controller).check(&created).await?;
    assert!(deleted.list::<Widget>().is_empty() && deleted.list::<Pod>().is_empty());
    Ok(())
}
