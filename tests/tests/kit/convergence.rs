//! The convergence check, on reconcilers with the mistakes that it is there to find.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::jiff::Timestamp;
use windlass::prelude::*;
use windlass_test::Convergence;

use crate::control_plane::config_map;
use crate::gadget::Gadget;
use crate::operator::{gadgets, with_one_gadget};

async fn complaint(controller: fn() -> Controller) -> String {
    Convergence::of(controller).check(&with_one_gadget()).await.unwrap_err().to_string()
}

async fn create_child(gadget: &Gadget, cx: &Context) -> windlass::Result<String> {
    let mut child = ConfigMap::default();
    child.metadata.generate_name = Some("child-".into());
    child.set_controller(gadget)?;
    Ok(cx.client().create(&child).await?.name().to_owned())
}

async fn record(gadget: &Gadget, cx: &Context, child: &str) -> Outcome {
    cx.client().edit_status(gadget, |status| status.child = Some(child.into())).await?;
    Ok(Action::done())
}

#[tokio::test(start_paused = true)]
async fn a_sound_reconciler_passes_whatever_names_it_is_given() {
    let finds_its_child = || {
        gadgets().reconcile(async |gadget, cx| {
            let child = match cx.client().list::<ConfigMap>(Query::owned_by(&gadget)).await?.pop() {
                Some(child) => child.name().to_owned(),
                None => create_child(&gadget, &cx).await?,
            };
            record(&gadget, &cx, &child).await
        })
    };
    let start = with_one_gadget();
    let end = Convergence::of(finds_its_child).check(&start).await.unwrap();
    assert_eq!((start.list::<ConfigMap>().len(), end.list::<ConfigMap>().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_only_the_status_remembers_leaks() {
    let trusts_its_status = || {
        gadgets().reconcile(async |gadget, cx| match gadget.status {
            Some(_) => Ok(Action::done()),
            None => record(&gadget, &cx, &create_child(&gadget, &cx).await?).await,
        })
    };
    assert_eq!(
        complaint(trusts_its_status).await,
        "after a crash that follows write 1, `create configmaps default/child-*`, it reaches another \
         end:\n  ConfigMap default/child-*: 2 in place of 1"
    );
}

#[tokio::test(start_paused = true)]
async fn a_time_written_on_every_pass_is_not_idempotent() {
    let stamps = || {
        gadgets().reconcile(async |gadget, cx| {
            record(&gadget, &cx, &format!("{:.0}", Timestamp::now())).await
        })
    };
    assert_eq!(
        complaint(stamps).await,
        "it is not idempotent: a second pass changed the cluster with `patch gadgets/status default/a`"
    );
}

#[tokio::test(start_paused = true)]
async fn a_swallowed_error_leaves_work_undone() {
    let shrugs = || {
        gadgets().reconcile(async |_, cx| {
            let _ = cx.client().namespaced("default").create(&config_map("wanted")).await;
            Ok(Action::done())
        })
    };
    assert_eq!(
        complaint(shrugs).await,
        "when write 1, `create configmaps default/wanted`, fails once, it reaches another end:\n  \
         ConfigMap default/wanted: 0 in place of 1"
    );
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_that_triggers_itself_does_not_converge() {
    let counts = || {
        gadgets().reconcile(async |gadget, cx| {
            cx.client().edit_status(&gadget, |it| *it.replicas.get_or_insert(0) += 1).await?;
            Ok(Action::done())
        })
    };
    let complaint = complaint(counts).await;
    assert!(complaint.starts_with("it does not converge"), "{complaint}");
    assert!(complaint.ends_with("its last write: patch gadgets/status default/a"), "{complaint}");
}

#[tokio::test(start_paused = true)]
async fn a_random_value_differs_unless_it_is_ignored() {
    let draws = || {
        gadgets().reconcile(async |gadget, cx| match gadget.status {
            Some(_) => Ok(Action::done()),
            None => record(&gadget, &cx, &fastrand::u64(..).to_string()).await,
        })
    };
    assert!(complaint(draws).await.ends_with("Gadget default/a differs at /status/child"));
    Convergence::of(draws).ignoring("/status/child").check(&with_one_gadget()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_that_gives_up_or_never_runs_does_not_pass() {
    let gives_up = || gadgets().reconcile(async |_, _| Err("no luck").or_terminal());
    assert_eq!(complaint(gives_up).await, "it does not converge: default/a fails: no luck");

    let idle = || Controller::for_kind::<ConfigMap>().reconcile(async |_, _| Ok(Action::done()));
    assert!(complaint(idle).await.contains("trigger no reconcile"));
}

#[tokio::test(start_paused = true)]
async fn steps_that_a_timer_drives_are_followed_to_their_end() {
    let on_a_timer = || {
        gadgets().filter(Predicate::generation_changed()).reconcile(async |gadget, cx| {
            let step = |replicas: Option<i32>| Some(replicas.map_or(1, |count| 3.min(count + 1)));
            cx.client()
                .edit_status(&gadget, |status| status.replicas = step(status.replicas))
                .await?;
            Ok(Action::requeue_after(std::time::Duration::from_secs(5)))
        })
    };
    let end = Convergence::of(on_a_timer).check(&with_one_gadget()).await.unwrap();
    assert_eq!(end.list::<Gadget>()[0].status.as_ref().unwrap().replicas, Some(3));
}
