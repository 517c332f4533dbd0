//! Assertions that wait.

use std::future::pending;
use std::time::Duration;

use windlass_test::eventually;

#[tokio::test(start_paused = true)]
async fn a_probe_is_retried_past_errors_and_panics() {
    let mut attempts = 0;
    let passed_at = eventually(async || {
        attempts += 1;
        assert!(attempts > 1);
        if attempts < 4 { Err("too early") } else { Ok(attempts) }
    });
    assert_eq!(passed_at.await, 4);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "was not met in 60s\nlast state: 2\nexpected: 3")]
async fn a_failure_shows_the_last_state() {
    let mut states = [0, 1].into_iter();
    eventually(async || states.next().unwrap_or(2)).is(3).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "was not met in 1s\nlast state: none, the probe never returned")]
async fn a_probe_that_hangs_fails_in_time() {
    eventually(pending::<bool>).within(Duration::from_secs(1)).await;
}
