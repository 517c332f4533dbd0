//! Replicas against Leases in memory, on a paused clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep};

use super::delegate::{ClaimStore, Delegate, Intent, Standing};
use super::member::{Member, Term};
use super::roster::{Claim, Revision};
use crate::controller::Share;
use crate::manager::leases::Timing;
use crate::slot::Slots;
use crate::{Error, ErrorKind, Result};

const TICK: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Server {
    leases: BTreeMap<String, Claim>,
    version: u64,
    requests: usize,
}

/// One replica's way to the server.
struct Link {
    server: Rc<RefCell<Server>>,
    random: RefCell<fastrand::Rng>,
    /// How many requests in a hundred are lost, and how many land late and unanswered.
    faults: Cell<u8>,
    cut: Cell<bool>,
}

struct Replica {
    link: Link,
    share: Share,
    wake: Notify,
    intent: Cell<Intent>,
    standing: RefCell<Standing>,
    /// Whether its reconciles in the slots that leave never end.
    stuck: Cell<bool>,
    /// The slots in which a reconcile may be running.
    working: Cell<Slots>,
}

#[derive(Default)]
struct World {
    server: Rc<RefCell<Server>>,
    replicas: Vec<Rc<Replica>>,
}

fn refused(why: &str) -> Error {
    Error::new(ErrorKind::Other, why)
}

impl Server {
    fn swap(&mut self, claim: &Claim, keep: bool) -> Result<Revision> {
        if self.leases.get(&claim.name).and_then(|c| c.revision.as_ref()) != claim.revision.as_ref()
        {
            return Err(refused("conflict"));
        }
        self.version += 1;
        let revision = Revision { uid: claim.name.clone(), version: self.version.to_string() };
        let stored = Claim { revision: Some(revision.clone()), ..claim.clone() };
        self.leases.insert(claim.name.clone(), stored);
        self.leases.retain(|name, _| keep || *name != claim.name);
        Ok(revision)
    }
}

impl Link {
    async fn send<T>(&self, act: impl FnOnce(&mut Server) -> Result<T> + 'static) -> Result<T> {
        let millis = |most| Duration::from_millis(self.random.borrow_mut().u64(1..most));
        let happens = || self.random.borrow_mut().u8(..100) < self.faults.get();
        self.server.borrow_mut().requests += 1;
        if self.cut.get() || happens() {
            return std::future::pending().await;
        }
        if happens() {
            let (server, delay) = (self.server.clone(), millis(3000));
            spawn_local(async move {
                sleep(delay).await;
                _ = act(&mut server.borrow_mut());
            });
            return Err(refused("the connection broke"));
        }
        sleep(millis(30)).await;
        let outcome = act(&mut self.server.borrow_mut());
        sleep(millis(30)).await;
        outcome
    }
}

impl ClaimStore for Link {
    async fn list(&self) -> Result<Vec<Claim>> {
        self.send(|server| Ok(server.leases.values().cloned().collect())).await
    }

    async fn write(&self, claim: &Claim) -> Result<Revision> {
        let claim = claim.clone();
        self.send(move |server| server.swap(&claim, true)).await
    }

    async fn delete(&self, claim: &Claim) -> Result<()> {
        let claim = claim.clone();
        self.send(move |server| server.swap(&claim, false).map(drop)).await
    }

    fn reconnect(&self) {}
}

impl Replica {
    /// What the manager does beside the delegate.
    fn work(&self) {
        if self.share.begin_arrival() {
            self.share.finish_arrival();
        }
        if !self.stuck.get() {
            self.share.release_idle();
            self.wake.notify_one();
        }
        let in_term = matches!(self.term(), Term::Until(until) if Instant::now() < until);
        let unfinished = if self.stuck.get() { self.working.get() } else { Slots::NONE };
        self.working.set(if in_term { unfinished | self.share.active() } else { Slots::NONE });
    }

    fn term(&self) -> Term {
        self.standing.borrow().term.clone()
    }
}

impl World {
    fn add(&mut self) -> Rc<Replica> {
        let number = self.replicas.len();
        let random = RefCell::new(fastrand::Rng::with_seed(number as u64));
        let link =
            Link { server: self.server.clone(), random, faults: 0.into(), cut: false.into() };
        let replica = Rc::new(Replica {
            link,
            share: Share::new(Duration::ZERO),
            wake: Notify::new(),
            intent: Intent::Work.into(),
            standing: RefCell::default(),
            stuck: false.into(),
            working: Slots::NONE.into(),
        });
        let own = replica.clone();
        spawn_local(async move {
            let (name, timing) = (format!("replica-{number}"), Timing::default());
            let member = Member::new(name.clone(), name, timing, Instant::now());
            let delegate =
                Delegate { store: &own.link, timing, share: &own.share, wake: &own.wake };
            delegate.run(member, || own.intent.get(), |now| _ = own.standing.replace(now)).await;
        });
        self.replicas.push(replica.clone());
        replica
    }

    async fn settled_with<const N: usize>() -> (Self, [Rc<Replica>; N]) {
        let mut world = Self::default();
        let replicas = [(); N].map(|()| world.add());
        world.settle(5 * SECOND).await;
        (world, replicas)
    }

    /// Lets a moment pass, checks that no slot has two workers, and gives those that have one.
    async fn tick(&self) -> Slots {
        sleep(TICK).await;
        self.replicas.iter().fold(Slots::NONE, |worked, replica| {
            replica.work();
            assert_eq!(worked & replica.working.get(), Slots::NONE, "two replicas share a slot");
            worked | replica.working.get()
        })
    }

    async fn pass(&self, time: Duration) {
        for _ in 0..time.div_duration_f64(TICK) as u32 {
            self.tick().await;
        }
    }

    /// Waits until each slot is worked on by the replica to which it falls.
    async fn settle(&self, within: Duration) {
        let present = |replica: &Replica| {
            let out = matches!(replica.term(), Term::Lost(_)) || replica.link.cut.get();
            !out && replica.intent.get() == Intent::Work
        };
        let deadline = Instant::now() + within;
        loop {
            let worked = self.tick().await;
            let numbered = self.replicas.iter().enumerate().filter(|(_, replica)| present(replica));
            let members: BTreeMap<_, _> =
                numbered.map(|(n, r)| (format!("replica-{n}"), r)).collect();
            let has_its_share = |(name, replica): (&String, &&Rc<Replica>)| {
                let others = members.keys().filter(|other| *other != name).map(String::as_str);
                replica.working.get() == Slots::share_of(name, others)
            };
            if worked == Slots::ALL && members.iter().all(has_its_share) {
                return;
            }
            assert!(Instant::now() < deadline, "only {worked:?} are worked on after {within:?}");
        }
    }

    fn lease_count(&self) -> usize {
        self.server.borrow().leases.len()
    }
}

async fn locally(test: impl Future<Output = ()>) {
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn joining_and_leaving_take_seconds_and_disturb_no_other_slot() {
    locally(async {
        let (mut world, old) = World::settled_with::<3>().await;
        let before = old.each_ref().map(|replica| replica.working.get());
        let new = world.add();
        let staying = Slots::ALL
            - Slots::share_of("replica-3", ["replica-0", "replica-1", "replica-2"].into_iter());
        for _ in 0..30 {
            assert_eq!(world.tick().await & staying, staying);
        }
        world.settle(Duration::ZERO).await;

        new.intent.set(Intent::Leave);
        world.settle(3 * SECOND).await;
        assert_eq!(old.each_ref().map(|replica| replica.working.get()), before);
        assert_eq!(new.term(), Term::Left);
        world.pass(20 * SECOND).await;
        assert_eq!(world.lease_count(), 3);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_slot_waits_for_its_last_reconcile() {
    locally(async {
        let (mut world, [old]) = World::settled_with().await;
        old.stuck.set(true);
        let new = world.add();
        world.pass(60 * SECOND).await;
        assert_eq!((old.working.get(), new.working.get()), (Slots::ALL, Slots::NONE));
        old.stuck.set(false);
        world.settle(SECOND).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_cut_off_stops_before_the_others_take_over() {
    locally(async {
        let (mut world, [lost, ..]) = World::settled_with::<3>().await;
        lost.link.cut.set(true);
        world.pass(10 * SECOND).await;
        assert!(matches!(lost.term(), Term::Lost(_)));
        // Its replacement has not watched it for long, and must not have to.
        world.add();
        world.settle(9 * SECOND).await;
        world.pass(20 * SECOND).await;
        assert_eq!(world.lease_count(), 3);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn deleting_a_lease_does_not_free_its_slots() {
    locally(async {
        let (world, [unaware, aware, _]) = World::settled_with().await;
        unaware.link.cut.set(true);
        world.server.borrow_mut().leases.retain(|name, _| name == "replica-2");
        world.pass(2 * SECOND).await;
        assert_eq!(aware.term(), Term::Lost("it was deleted".into()));
        world.settle(16 * SECOND).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_abstains_holds_nothing_and_can_come_back() {
    locally(async {
        let (world, [_, abstainer]) = World::settled_with().await;
        abstainer.intent.set(Intent::Abstain);
        world.settle(3 * SECOND).await;
        world.pass(40 * SECOND).await;
        abstainer.intent.set(Intent::Work);
        world.settle(3 * SECOND).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn at_rest_a_replica_sends_three_requests_in_two_seconds() {
    locally(async {
        let (world, _) = World::settled_with::<4>().await;
        world.server.borrow_mut().requests = 0;
        world.pass(100 * SECOND).await;
        let each = world.server.borrow().requests / 4;
        assert!((140..=151).contains(&each), "{each}");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_slot_has_two_workers_whatever_happens() {
    for seed in 0..8 {
        locally(async {
            let (mut world, mut random) = (World::default(), fastrand::Rng::with_seed(seed));
            world.add();
            for _ in 0..30 {
                let replica = random.choice(&world.replicas).unwrap().clone();
                match random.u8(..8) {
                    0 | 1 => world.add().link.faults.set(random.u8(..25)),
                    2 => replica.intent.set(Intent::Leave),
                    3 => replica.link.cut.set(!replica.link.cut.get()),
                    4 => replica.stuck.set(!replica.stuck.get()),
                    _ if replica.intent.get() == Intent::Leave => {}
                    5 => replica.intent.set(Intent::Abstain),
                    _ => replica.intent.set(Intent::Work),
                }
                world.pass(TICK * random.u32(..40)).await;
            }
            for replica in &world.replicas {
                replica.link.faults.set(0);
                replica.link.cut.set(false);
                replica.stuck.set(false);
            }
            world.add();
            world.pass(25 * SECOND).await;
            world.settle(Duration::ZERO).await;
        })
        .await;
    }
}
