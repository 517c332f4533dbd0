//! Which requests a change leads to.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use windlass::prelude::*;
use windlass::{CacheOptions, Priority, Request};

use crate::rig::*;

/// Runs a controller that only reports what `source` asks for.
fn requests<R: Request>(rig: &mut Rig, source: Source<R>) -> Calls<R> {
    let (report, calls) = calls();
    rig.run(Controller::named("listener").watches(source).reconciler(
        move |request: R, _: Context| {
            report(request);
            async { Ok(Action::done()) }
        },
    ));
    calls
}

#[tokio::test]
async fn a_child_wakes_its_controller_old_and_new_but_no_other_owner() {
    let mut rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let mut woken = requests(&mut rig, Watch::<ConfigMap>::new().controller::<Thing>());
    let mut owners = Vec::new();
    for name in ["old", "new", "bystander"] {
        owners.push(rig.other.create(&thing(name, 1)).await.unwrap());
    }
    let mut child = map("child", "red");
    child.add_owner(&owners[2]).unwrap();
    child.set_controller(&owners[0]).unwrap();
    let child = rig.other.create(&child).await.unwrap();
    assert_eq!(woken.next().await, owners[0].key());

    let hand_over = |child: &mut ConfigMap| {
        child.remove_owner(&owners[0]);
        child.set_controller(&owners[1]).unwrap();
    };
    rig.other.edit(&child, hand_over).await.unwrap();
    assert_eq!([woken.next().await, woken.next().await], [owners[0].key(), owners[1].key()]);
    rig.other.delete(&child).await.unwrap();
    assert_eq!(woken.next().await, owners[1].key());
}

#[tokio::test]
async fn a_cluster_scoped_owner_is_woken_without_a_namespace() {
    let mut rig = rig().await;
    let mut woken = requests(&mut rig, Watch::<Metadata<ConfigMap>>::new().owners::<Namespace>());
    let owner = rig.other.get::<Namespace>(&rig.namespace).await.unwrap().unwrap();
    let mut child = map("child", "red");
    child.add_owner(&owner).unwrap();
    rig.other.create(&child).await.unwrap();

    assert_eq!(woken.next().await, Key::cluster_scoped(&rig.namespace));
}

#[tokio::test]
async fn a_mapper_sees_both_states_and_is_retried_until_it_works() {
    let mut rig = rig().await;
    let tries = Arc::new(AtomicU32::new(0));
    let source = Watch::<ConfigMap>::new().map(move |map, _| {
        let earlier_tries = tries.fetch_add(1, Relaxed);
        async move {
            match earlier_tries {
                0 => Err("not now".into()),
                1 => panic!("nor now"),
                _ => Ok(vec![colour(&map).to_owned()]),
            }
        }
    });
    let mut woken = requests(&mut rig, source);

    let created = rig.other.create(&map("a", "red")).await.unwrap();
    assert_eq!(woken.next().await, "red");
    rig.other.edit(&created, paint("blue")).await.unwrap();
    assert_eq!([woken.next().await, woken.next().await], ["red", "blue"]);
}

#[tokio::test]
async fn a_change_filter_drops_other_updates_but_not_the_delete() {
    let mut rig = rig().await;
    let watch = Watch::<Thing>::new().filter(Predicate::generation_changed());
    let mut woken = requests(&mut rig, watch.enqueue(|thing| [thing.generation()]));
    let created = rig.other.create(&thing("a", 1)).await.unwrap();
    assert_eq!(woken.next().await, 1);

    let resized = rig.other.edit(&created, |thing| thing.spec.size = 2).await.unwrap();
    assert_eq!([woken.next().await, woken.next().await], [1, 2]);
    rig.other.edit_status(&resized, |status| status.seen = 1).await.unwrap();
    rig.other.create(&thing("marker", 1)).await.unwrap();
    assert_eq!(woken.next().await, 1);
    rig.other.delete(&created).await.unwrap();
    assert_eq!(woken.next().await, 2);
}

#[tokio::test]
async fn a_handler_can_set_priorities_and_delays() {
    let mut rig = rig().await;
    let source = Watch::<ConfigMap>::new().handle(|_, queue| {
        queue.after(Duration::from_millis(200)).with_priority(Priority(9)).add("later");
        queue.add("listed");
        queue.with_priority(Priority(1)).add("urgent");
    });
    rig.other.create(&map("a", "red")).await.unwrap();
    let mut woken = requests(&mut rig, source);

    assert_eq!(
        [woken.next().await, woken.next().await, woken.next().await],
        ["urgent", "listed", "later"]
    );
}
