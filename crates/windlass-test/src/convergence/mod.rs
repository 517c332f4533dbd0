//! Checks that an operator gets to the same place whatever happens on the way.

mod run;
mod state;

use std::fmt;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use windlass::{Config, Controller, Manager};

use self::run::{Interruption, Run};
use self::state::State;
use crate::MemoryServer;
use crate::error::{Doing, Error, Result};
use crate::operator::NAME;

/// Verifies three things that every reconciler must do and that ordinary tests miss:
///
/// 1. From the starting objects it becomes [idle](crate::Operator::idle) with no key failing.
///    Requeues of up to a minute are followed for as long as they change something.
/// 2. Started again, it changes nothing.
/// 3. It reaches the same end if it crashes right after any one of its writes, or if any one fails.
///
/// Ends are compared without uids, versions, generations, times and the random ends of generated
/// names. Events are left out altogether. The cost grows with the square of the number of writes,
/// so start from a few objects, and use a paused clock.
///
/// ```
/// # use k8s_openapi::api::core::v1::Secret;
/// # use windlass::prelude::*;
/// # use windlass_test::{Convergence, MemoryServer};
/// # fn controller() -> Controller {
/// #     Controller::for_kind::<Secret>().reconcile(async |_, _| Ok(Action::done()))
/// # }
/// # #[tokio::main] async fn main() -> windlass_test::Result<()> {
/// # let (server, mut secret) = (MemoryServer::new(), Secret::default());
/// # secret.metadata.name = Some("login".into());
/// # server.add(secret);
/// Convergence::of(controller).ignoring("/data/password").check(&server).await?;
/// # Ok(()) }
/// ```
#[must_use = "nothing is checked until `check` is awaited"]
pub struct Convergence<'a> {
    build: Box<dyn Fn(Config) -> windlass::Result<Manager> + 'a>,
    ignored: Vec<String>,
}

impl fmt::Debug for Convergence<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Convergence").field("ignored", &self.ignored).finish_non_exhaustive()
    }
}

impl<'a> Convergence<'a> {
    /// For one controller. It is made anew for each start, as in a new process.
    pub fn of(controller: impl Fn() -> Controller + 'a) -> Self {
        Self::of_manager(move |config| {
            let manager = Manager::builder(NAME).config(config).build()?;
            manager.add(controller()).map(|()| manager)
        })
    }

    /// For a whole manager, which `build` makes with the given config and no leader election.
    pub fn of_manager(build: impl Fn(Config) -> windlass::Result<Manager> + 'a) -> Self {
        Self { build: Box::new(build), ignored: Vec::new() }
    }

    /// Lets the value at this JSON pointer differ between ends, in any object. For random values.
    pub fn ignoring(mut self, pointer: impl Into<String>) -> Self {
        self.ignored.push(pointer.into());
        self
    }

    /// Runs the check on copies of `start`, and returns the copy on which nothing went wrong.
    ///
    /// It waits up to one real second, so that a time written on every pass shows.
    ///
    /// # Errors
    ///
    /// With the first of the three that does not hold, and the write that shows it.
    pub async fn check(&self, start: &MemoryServer) -> Result<MemoryServer> {
        let end = start.fork();
        let run::Record { writes, reconciles, .. } =
            self.run(&end).await.doing("it does not converge")?;
        if reconciles == 0 {
            return Err(Error::new(
                "the starting objects trigger no reconcile, so there is nothing to check",
            ));
        }
        let first_ended = SystemTime::now();
        self.check_second_pass(&end).await?;

        let expected = State::of(&end, &self.ignored);
        for index in 0..writes {
            for interruption in [Interruption::Crash, Interruption::Failure] {
                self.check_interrupted(start, &expected, index, interruption).await?;
            }
        }
        wait_for_next_second(first_ended);
        self.check_second_pass(&end).await?;
        Ok(end)
    }

    async fn check_second_pass(&self, end: &MemoryServer) -> Result<()> {
        let run = Run::new(end, None);
        let settled = run.until_idle(&self.build).await;
        match run.record().first_change {
            Some(write) => Err(Error::new(format!(
                "it is not idempotent: a second pass changed the cluster with `{write}`"
            ))),
            None => settled.doing("a second pass does not converge"),
        }
    }

    async fn check_interrupted(
        &self,
        start: &MemoryServer,
        expected: &State,
        index: usize,
        interruption: Interruption,
    ) -> Result<()> {
        let server = start.fork();
        let run = Run::new(&server, Some((index, interruption)));
        let mut settled = run.until_idle(&self.build).await;
        // With several workers, this run may have needed fewer writes than the first.
        let Some(write) = run.record().interrupted else {
            return settled.doing("it does not converge");
        };
        let circumstance = match interruption {
            Interruption::Crash => {
                settled = self.run(&server).await.map(drop);
                format!("after a crash that follows write {}, `{write}`", index + 1)
            }
            Interruption::Failure => format!("when write {}, `{write}`, fails once", index + 1),
        };
        settled.doing(format_args!("{circumstance}, it does not converge"))?;
        let differences = State::of(&server, &self.ignored).differences_from(expected);
        if differences.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!(
            "{circumstance}, it reaches another end:\n  {}",
            differences.join("\n  ")
        )))
    }

    async fn run(&self, server: &MemoryServer) -> Result<run::Record> {
        let run = Run::new(server, None);
        run.until_idle(&self.build).await.map(|()| run.record())
    }
}

/// Reconcilers read the wall clock, which a test cannot pause, and objects carry whole seconds.
fn wait_for_next_second(after: SystemTime) {
    let seconds = after.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let next = UNIX_EPOCH + Duration::from_secs(seconds + 1);
    thread::sleep(next.duration_since(SystemTime::now()).unwrap_or_default());
}
