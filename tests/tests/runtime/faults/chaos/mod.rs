//! Replicas of `widget` under random edits, network faults, server restarts and kills.
//!
//! `CHAOS_SECONDS` and `CHAOS_SEED` choose the run. The seed fixes what is done, though not how it
//! interleaves with the operators' work.

mod faults;
mod team;
mod usage;

use std::time::Duration;

use tokio::time::{Instant, sleep};
use widget::Widget;
use windlass_test::{ControlPlane, eventually};

use self::faults::Faults;
use self::team::Team;
use self::usage::Usage;

const STEP: Duration = Duration::from_millis(250);
const STEPS_BETWEEN_RESTARTS: u64 = 400;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs a minute or two, and a control plane of its own"]
async fn the_cluster_converges_with_no_surplus_and_nothing_leaks() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let (steps, seed) = (4 * setting("CHAOS_SECONDS", 20), setting("CHAOS_SEED", 1));
    println!("CHAOS_SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let plane = ControlPlane::builder().crd::<Widget>().start().await.unwrap();
    // A leader exits when it loses its Lease, so the one that has to live on holds no election.
    let mut teams = [Team::electing(&plane, 2).await, Team::alone(&plane).await];
    let (mut faults, mut usage) = (Faults::default(), Usage::default());
    // Once it has reconciled a Widget, all its tasks have started.
    teams[1].edit(random.fork()).await;
    eventually(async || teams[1].assert_at_rest().await).await;
    let at_first = teams[1].operators[0].audit();

    let restart_every = STEPS_BETWEEN_RESTARTS.min(steps);
    for step in 0..steps {
        let team = &mut teams[random.usize(..2)];
        match random.u8(..100) {
            0..3 => team.end_a_replica(random.fork()),
            3..15 => faults.add(team, random.fork()),
            _ => team.edit(random.fork()).await,
        }
        if step % restart_every == restart_every / 2 {
            match random.bool() {
                true => plane.stop_api_server().await,
                false => plane.drain_api_server().await,
            }
            plane.start_api_server().await;
        }
        sleep(STEP).await;
        faults.end_those_due(Instant::now());
        for team in &mut teams {
            team.look_after(&plane).await;
        }
        usage.sample(&teams[1].operators[0].audit());
    }

    drop(faults);
    for team in &mut teams {
        let at_rest = async || {
            team.look_after(&plane).await;
            team.assert_at_rest().await;
        };
        eventually(at_rest).within(Duration::from_secs(120)).await;
        team.assert_no_surplus();
    }
    usage.assert_flat();
    // Connections that were in use at first may be open now, and the other way round.
    let like_at_first = |what: &str| {
        let (first, last) = (at_first[what].as_f64(), teams[1].operators[0].audit()[what].as_f64());
        assert!(last <= first.map(|first| first + 2.0), "{what}: {first:?} at first, {last:?} now");
    };
    eventually(async || ["tasks", "descriptors"].into_iter().for_each(like_at_first)).await;
}
