//! Assertions that wait.

use std::fmt::{self, Debug};
use std::panic::{AssertUnwindSafe, Location};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, timeout_at};

const DEFAULT_LIMIT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Runs `probe` again and again until it passes, and fails the test with the last state that it
/// saw if a minute goes by first. The minute is on tokio's clock.
///
/// Awaited as it is, the probe passes when it returns a passing [`ProbeResult`]. With
/// [`is`](Eventually::is) or [`satisfies`](Eventually::satisfies) it may return any state. A probe
/// that panics, as a failed `assert!` or `unwrap` does, is tried again too.
///
/// ```
/// # use windlass_test::eventually;
/// # async fn count_pods() -> usize { 3 }
/// # #[tokio::main] async fn main() {
/// eventually(async || count_pods().await).is(3).await;
/// let pods = eventually(count_pods).satisfies(|pods| *pods > 2).await;
/// eventually(async || assert_eq!(count_pods().await, pods)).await;
/// # }
/// ```
#[track_caller]
pub fn eventually<'a, T, F: AsyncFnMut() -> T + 'a>(probe: F) -> Eventually<'a, F> {
    Eventually { probe, limit: DEFAULT_LIMIT, caller: Location::caller() }
}

/// An assertion made by [`eventually`].
#[must_use = "nothing is checked until this is awaited"]
pub struct Eventually<'a, F> {
    probe: F,
    limit: Duration,
    caller: &'a Location<'a>,
}

impl<F> Debug for Eventually<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Eventually").field("limit", &self.limit).finish_non_exhaustive()
    }
}

impl<T, F: AsyncFnMut() -> T> Eventually<'_, F> {
    /// Gives up after `limit` in place of a minute.
    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Waits until the probe returns `expected`.
    pub async fn is<U: Debug>(self, expected: U)
    where
        T: PartialEq<U> + Debug,
    {
        self.poll(|state| match state == expected {
            true => Ok(()),
            false => Err(format!("{state:#?}\nexpected: {expected:#?}")),
        })
        .await
    }

    /// Waits until the probe returns a state that `condition` accepts, and returns that state.
    pub async fn satisfies(self, mut condition: impl FnMut(&T) -> bool) -> T
    where
        T: Debug,
    {
        self.poll(|state| if condition(&state) { Ok(state) } else { Err(format!("{state:#?}")) })
            .await
    }

    async fn poll<U>(mut self, mut judge: impl FnMut(T) -> Result<U, String>) -> U {
        let deadline = Instant::now() + self.limit;
        let mut pause = FIRST_PAUSE;
        let mut last = String::from("none, the probe never returned");
        while Instant::now() <= deadline {
            let attempt = AssertUnwindSafe(async { judge((self.probe)().await) }).catch_unwind();
            last = match timeout_at(deadline, attempt).await {
                Ok(Ok(Ok(value))) => return value,
                Ok(Ok(Err(state))) => state,
                Ok(Err(panic)) => panic_message(&*panic).to_owned(),
                Err(_) => break,
            };
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        panic!(
            "the condition at {} was not met in {:?}\nlast state: {last}",
            self.caller, self.limit
        )
    }
}

fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("the probe panicked")
}

impl<'a, T: ProbeResult + 'a, F: AsyncFnMut() -> T + 'a> IntoFuture for Eventually<'a, F> {
    type Output = T::Value;
    type IntoFuture = LocalBoxFuture<'a, T::Value>;

    fn into_future(self) -> Self::IntoFuture {
        self.poll(T::judge).boxed_local()
    }
}

/// What a probe of [`eventually`] can return: `true`, `Some`, `Ok` and `()` pass.
pub trait ProbeResult {
    /// What the assertion returns once it has passed.
    type Value;

    /// The value if this passes, and otherwise a description of the state.
    fn judge(self) -> Result<Self::Value, String>;
}

impl ProbeResult for () {
    type Value = ();

    fn judge(self) -> Result<(), String> {
        Ok(())
    }
}

impl ProbeResult for bool {
    type Value = ();

    fn judge(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> ProbeResult for Option<T> {
    type Value = T;

    fn judge(self) -> Result<T, String> {
        self.ok_or_else(|| "None".to_owned())
    }
}

impl<T, E: Debug> ProbeResult for Result<T, E> {
    type Value = T;

    fn judge(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}
