//! Electors against a Lease in memory, on a paused clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, LocalBoxStream};
use k8s_openapi::jiff::Timestamp;
use kube::core::Status;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::candidate::{Intent, Role};
use super::elector::{Change, LeaseStore, Standing, elect};
use super::lease::Lease;
use crate::manager::leases::Timing;
use crate::{Error, ErrorKind, Result};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const FOR_EVER: Duration = Duration::from_hours(1000);

#[derive(Default)]
struct Server {
    lease: RefCell<Option<Lease>>,
    version: Cell<u64>,
    watchers: RefCell<Vec<mpsc::UnboundedSender<(Instant, Change)>>>,
}

impl Server {
    fn get(&self) -> Lease {
        self.lease.borrow().clone().unwrap_or_default()
    }

    fn store(&self, mut lease: Lease, deleted: bool) -> Lease {
        self.version.update(|version| version + 1);
        lease.metadata.resource_version = self.version.get().to_string();
        self.lease.replace((!deleted).then(|| lease.clone()));
        let change = || (Instant::now(), Change { lease: lease.clone(), deleted });
        self.watchers.borrow_mut().retain(|watcher| watcher.send(change()).is_ok());
        lease
    }

    fn give_to(&self, holder: &str, seconds: u32) {
        self.store(self.get().claimed(holder, SECOND * seconds, Timestamp::now()), false);
    }
}

/// The network between one replica and the server.
#[derive(Clone, Copy, Default)]
struct Network {
    request_delay: Duration,
    reply_delay: Duration,
    watch_lag: Duration,
    down: bool,
    may_not_watch: bool,
}

struct Link {
    server: Rc<Server>,
    network: Cell<Network>,
    requests: Cell<u32>,
}

impl Link {
    /// A request that is on its way lands even if its sender stops waiting.
    async fn call<T: 'static>(&self, act: impl FnOnce(&Server) -> T + 'static) -> Result<T> {
        self.requests.update(|requests| requests + 1);
        let (network, server) = (self.network.get(), self.server.clone());
        if network.down {
            return Err(Error::new(ErrorKind::Transport, "connection refused"));
        }
        let reply = spawn_local(async move {
            sleep(network.request_delay + MS).await;
            act(&server)
        });
        let reply = reply.await.unwrap();
        sleep(network.reply_delay + MS).await;
        Ok(reply)
    }
}

impl LeaseStore for Link {
    async fn read(&self) -> Result<Option<Lease>> {
        self.call(|server| server.lease.borrow().clone()).await
    }

    async fn write(&self, lease: Lease) -> Result<Option<Lease>> {
        self.call(|server| {
            (server.get().version() == lease.version()).then(|| server.store(lease, false))
        })
        .await
    }

    async fn watch(&self) -> Result<LocalBoxStream<'static, Change>> {
        let network = self.network.get();
        if network.may_not_watch || network.down {
            return Err(Error::from_status(Status::failure("no", "Forbidden").with_code(403)));
        }
        let (sender, changes) = mpsc::unbounded_channel();
        if let Some(lease) = self.server.lease.borrow().clone() {
            _ = sender.send((Instant::now(), Change { lease, deleted: false }));
        }
        self.server.watchers.borrow_mut().push(sender);
        let changes = stream::unfold(changes, move |mut changes| async move {
            let (at, change) = changes.recv().await?;
            sleep_until(at + network.watch_lag).await;
            Some((change, changes))
        });
        Ok(changes.boxed_local())
    }

    fn reconnect(&self) {}
}

struct Replica {
    link: Rc<Link>,
    intent: watch::Sender<Intent>,
    standing: watch::Receiver<Standing>,
    task: JoinHandle<()>,
}

impl Replica {
    fn start(server: &Rc<Server>, name: &str, network: Network) -> Self {
        let link =
            Rc::new(Link { server: server.clone(), network: network.into(), requests: 0.into() });
        let (intent, wanted) = watch::channel(Intent::Campaign);
        let (published, standing) = watch::channel(Standing::default());
        let (store, name) = (link.clone(), name.to_owned());
        let task = spawn_local(async move {
            let publish = |standing| _ = published.send_replace(standing);
            elect(&*store, name, Timing::default(), wanted, publish, || {}).await;
        });
        Self { link, intent, standing, task }
    }

    async fn leader(server: &Rc<Server>, name: &str, network: Network) -> Self {
        let mut replica = Self::start(server, name, network);
        replica.time_to_lead().await;
        replica
    }

    fn leads(&self) -> bool {
        self.standing.borrow().leads_at(Instant::now())
    }

    async fn time_until(&mut self, reached: impl Fn(&Role) -> bool) -> Duration {
        let start = Instant::now();
        let wait = self.standing.wait_for(|standing| reached(&standing.role));
        timeout(SECOND * 120, wait).await.expect("it never happened").unwrap();
        start.elapsed()
    }

    async fn time_to_lead(&mut self) -> Duration {
        self.time_until(|role| matches!(role, Role::Leader { .. })).await
    }

    async fn time_to_lose(&mut self) -> Duration {
        self.time_until(|role| matches!(role, Role::Lost(_))).await
    }
}

/// Runs `test` with an empty server.
fn simulate(test: impl AsyncFnOnce(Rc<Server>)) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    LocalSet::new().block_on(&runtime.unwrap(), test(Rc::default()));
}

#[test]
fn a_steady_state_costs_one_request_a_period_and_none_from_standbys() {
    simulate(async |server| {
        let leader = Replica::leader(&server, "a", Network::default()).await;
        let standby = Replica::start(&server, "b", Network::default());
        sleep(SECOND).await;
        let before = [&leader, &standby].map(|replica| replica.link.requests.get());
        sleep(SECOND * 60).await;
        assert_eq!(leader.link.requests.get() - before[0], 30);
        assert_eq!(standby.link.requests.get() - before[1], 0);
        assert!(leader.leads() && !standby.leads());
        assert_eq!(server.get().spec.lease_transitions, 0);
    });
}

#[test]
fn a_released_lease_is_taken_at_once_or_at_the_next_poll() {
    for (may_not_watch, limit) in [(false, MS * 10), (true, MS * 450)] {
        simulate(async |server| {
            let leader = Replica::leader(&server, "a", Network::default()).await;
            let mut standby =
                Replica::start(&server, "b", Network { may_not_watch, ..Network::default() });
            sleep(SECOND * 5).await;
            leader.intent.send_replace(Intent::Resign);
            assert!(standby.time_to_lead().await < limit);
            assert_eq!(leader.standing.borrow().role, Role::Resigned);
            assert_eq!(server.get().spec.lease_transitions, 1);
        });
    }
}

#[test]
fn a_silent_holder_is_given_the_duration_that_it_asked_for() {
    simulate(async |server| {
        server.give_to("slow", 60);
        let waited = Replica::start(&server, "a", Network::default()).time_to_lead().await;
        assert_eq!(waited.as_secs(), 60);
    });
}

#[test]
fn an_observer_counts_the_time_but_takes_nothing() {
    simulate(async |server| {
        server.give_to("dead", 15);
        let mut replica = Replica::start(&server, "a", Network::default());
        replica.intent.send_replace(Intent::Observe);
        sleep(SECOND * 20).await;
        assert_eq!(server.get().holder(), Some("dead"));
        replica.intent.send_replace(Intent::Campaign);
        assert!(replica.time_to_lead().await < MS * 10);
    });
}

#[test]
fn a_leader_stops_when_the_lease_names_another_even_in_mid_renewal() {
    simulate(async |server| {
        let mut leader = Replica::leader(&server, "a", Network::default()).await;
        leader.link.network.set(Network { request_delay: FOR_EVER, ..Network::default() });
        sleep(SECOND * 3).await;
        server.give_to("usurper", 15);
        assert!(leader.time_to_lose().await < MS * 10);
        assert_eq!(leader.standing.borrow().role, Role::Lost("it now names usurper".to_owned()));
    });
}

#[test]
fn a_leader_that_is_cut_off_stops_well_before_a_standby_starts() {
    simulate(async |server| {
        let mut leader = Replica::leader(&server, "a", Network::default()).await;
        let mut standby = Replica::start(&server, "b", Network::default());
        leader.link.network.set(Network { down: true, ..Network::default() });
        assert!(leader.time_to_lose().await <= SECOND * 10);
        let why = leader.standing.borrow().lapsed_at(Instant::now()).unwrap().to_owned();
        assert!(why.ends_with("connection refused"), "{why}");
        assert!(standby.time_to_lead().await >= SECOND * 5);
    });
}

#[test]
fn a_renewal_that_hangs_loses_nothing() {
    let hung_request = Network { request_delay: FOR_EVER, ..Network::default() };
    let hung_reply = Network { reply_delay: FOR_EVER, ..Network::default() };
    for hung in [hung_request, hung_reply] {
        simulate(async |server| {
            let polling = Network { may_not_watch: true, ..Network::default() };
            let leader = Replica::leader(&server, "a", polling).await;
            sleep(MS * 1900).await;
            leader.link.network.set(Network { may_not_watch: true, ..hung });
            sleep(SECOND).await;
            leader.link.network.set(polling);
            sleep(SECOND * 60).await;
            assert!(leader.leads());
        });
    }
}

#[test]
fn renewals_count_when_only_the_watch_confirms_them() {
    simulate(async |server| {
        let leader = Replica::leader(&server, "a", Network::default()).await;
        leader.link.network.set(Network { reply_delay: FOR_EVER, ..Network::default() });
        sleep(SECOND * 60).await;
        assert!(leader.leads());
    });
}

#[test]
fn old_news_from_a_lagging_watch_unseats_nobody() {
    simulate(async |server| {
        server.give_to("old", 15);
        server.store(server.get().released(Timestamp::now()), false);
        let lagging = Network { watch_lag: SECOND * 3, ..Network::default() };
        let leader = Replica::leader(&server, "a", lagging).await;
        sleep(SECOND * 30).await;
        assert!(leader.leads());
    });
}

#[test]
fn deleting_the_lease_makes_no_second_leader() {
    simulate(async |server| {
        let slow = Network { request_delay: MS * 500, ..Network::default() };
        let leader = Replica::leader(&server, "a", slow).await;
        let standby = Replica::start(&server, "b", Network::default());
        sleep(SECOND * 3).await;
        server.store(server.get(), true);
        sleep(SECOND * 30).await;
        assert!(leader.leads() && !standby.leads());
        assert_eq!(server.get().holder(), Some("a"));
    });
}

#[test]
fn a_leader_survives_etcd_being_restored_from_a_backup() {
    simulate(async |server| {
        let leader = Replica::leader(&server, "a", Network::default()).await;
        let backup = server.get();
        sleep(SECOND * 61).await;
        server.version.set(1);
        server.lease.replace(Some(backup));
        sleep(SECOND * 30).await;
        assert!(leader.leads());
    });
}

#[test]
fn resigning_never_blanks_a_successor() {
    simulate(async |server| {
        let deaf = Network { watch_lag: FOR_EVER, ..Network::default() };
        let mut leader = Replica::leader(&server, "a", deaf).await;
        server.give_to("successor", 15);
        leader.intent.send_replace(Intent::Resign);
        leader.time_until(|role| *role == Role::Resigned).await;
        assert_eq!(server.get().holder(), Some("successor"));
    });
}

#[test]
fn resigning_waits_for_a_claim_on_its_way_but_not_for_a_read() {
    for (asked_after, holder_changes, limit) in [(MS * 500, 0, MS), (MS * 1500, 2, SECOND * 2)] {
        simulate(async |server| {
            let slow = Network { request_delay: SECOND, ..Network::default() };
            let mut replica = Replica::start(&server, "a", slow);
            sleep(asked_after).await;
            replica.intent.send_replace(Intent::Resign);
            assert!(replica.time_until(|role| *role == Role::Resigned).await < limit);
            sleep(SECOND * 5).await;
            assert_eq!((server.get().holder(), server.version.get()), (None, holder_changes));
        });
    }
}

#[test]
fn a_standby_that_cannot_reach_the_lease_says_so() {
    simulate(async |server| {
        server.give_to("other", 3600);
        let standby = Replica::start(&server, "a", Network { down: true, ..Network::default() });
        sleep(SECOND * 10).await;
        assert_eq!(standby.standing.borrow().problem.as_deref(), Some("connection refused"));
        assert!(standby.link.requests.get() < 30, "it backs off");
        standby.link.network.set(Network::default());
        sleep(SECOND).await;
        assert_eq!(standby.standing.borrow().problem, None);
    });
}

#[test]
fn no_mix_of_faults_makes_two_leaders() {
    for seed in 0..8 {
        simulate(async |server| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut born = 0..;
            let mut start =
                || Replica::start(&server, &born.next().unwrap().to_string(), Network::default());
            let mut replicas = [start(), start(), start()];
            for _ in 0..150 {
                let replica = &mut replicas[random.usize(..3)];
                let mut delay = || MS * random.u32(..20_000) * u32::from(random.u8(..3) == 0);
                let (request_delay, reply_delay, watch_lag) = (delay(), delay(), delay());
                let (down, may_not_watch) = (random.u8(..5) == 0, random.bool());
                match random.u8(..8) {
                    0 => replica.task.abort(),
                    1 => _ = replica.intent.send_replace(Intent::Resign),
                    2..5 => replica.link.network.set(Network::default()),
                    _ => replica.link.network.set(Network {
                        request_delay,
                        reply_delay,
                        watch_lag,
                        down,
                        may_not_watch,
                    }),
                }
                for _ in 0..random.u32(1..40) {
                    sleep(MS * 250).await;
                    // One that is resigning has finished its work. One that was aborted stands for
                    // a paused process, which still believes in its term.
                    let working = |r: &&Replica| r.leads() && *r.intent.borrow() != Intent::Resign;
                    assert!(replicas.iter().filter(working).count() <= 1, "seed {seed}");
                }
                for replica in &mut replicas {
                    if replica.task.is_finished() && !replica.leads() {
                        *replica = start();
                    }
                }
            }
            assert!(server.get().spec.lease_transitions > 3, "seed {seed} exercised little");
        });
    }
}
