//! What is sent again, and when. All on the paused clock.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;

use super::*;
use crate::ErrorKind;

fn later(code: u16, seconds: &str) -> Option<Reply> {
    Some(reply(code, &[("retry-after", seconds)], "Too many requests, please try again later.\n"))
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_sent_again_after_the_time_asked_for() {
    for code in [429, 503] {
        let (config, arrivals) =
            scripted(move |n| if n < 2 { later(code, "3") } else { Some(ok()) });
        assert_eq!(connect(config).text(post("/")).await, "ok");
        let arrivals = arrivals.lock();
        assert_eq!(arrivals.len(), 3);
        assert!(arrivals.windows(2).all(|pair| (pair[1] - pair[0]).as_secs() == 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_outcome_is_unknown_is_sent_once_but_a_read_again() {
    let failures: [fn() -> Option<Reply>; 3] = [|| None, || later(500, "1"), || later(504, "1")];
    for failure in failures {
        let script = move |n| if n == 0 { failure() } else { Some(ok()) };
        let (config, arrivals) = scripted(script);
        assert!(connect(config).failure(post("/")).await.outcome_unknown());
        assert_eq!(arrivals.lock().len(), 1);
        assert_eq!(connect(scripted(script).0).text(get("/")).await, "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_come_to_an_end() {
    let attempts = async |request, script: fn(usize) -> Option<Reply>| {
        let (config, arrivals) = scripted(script);
        connect(config).failure(request).await;
        arrivals.lock().len()
    };
    assert_eq!(attempts(get("/"), |_| later(429, "1")).await, 11);
    assert_eq!(attempts(get("/"), |_| None).await, 4);
    assert_eq!(attempts(get("/").no_retry(), |_| later(429, "1")).await, 1);
    assert_eq!(attempts(get("/").no_retry(), |_| None).await, 1);
    assert_eq!(attempts(get("/"), |_| later(429, "tomorrow")).await, 1);
    assert_eq!(attempts(get("/"), |_| later(409, "1")).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_the_deadline_is_left_to_the_caller() {
    let start = Instant::now();
    let error = connect(scripted(|_| later(429, "90")).0).failure(get("/")).await;
    assert_eq!(error.retry_after(), Some(Duration::from_secs(90)));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_is_too_large_is_reported_at_once() {
    let status =
        r#"{"reason":"Timeout","details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}}"#;
    let headers = [("retry-after", "1"), ("content-type", "application/json")];
    let (config, arrivals) = scripted(move |_| Some(reply(504, &headers, status)));
    assert!(connect(config).failure(get("/")).await.is_version_too_large());
    assert_eq!(arrivals.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_guard_is_asked_before_every_attempt() {
    let (config, arrivals) = scripted(|_| later(429, "1"));
    let asked = AtomicBool::new(false);
    let guard = Arc::new(move || match asked.swap(true, Ordering::SeqCst) {
        false => Ok(()),
        true => Err(Error::new(ErrorKind::NotLeader, "deposed")),
    });
    let error = connect(config).failure(post("/").guard(guard)).await;
    assert_eq!((error.kind(), error.outcome_unknown()), (ErrorKind::NotLeader, false));
    assert_eq!(arrivals.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn every_request_has_a_deadline() {
    let never = tower::service_fn(|_| std::future::pending::<Result<Reply, Infallible>>());
    let start = Instant::now();
    let error = connect(Config::from_service(never)).failure(post("/")).await;
    assert_eq!(error.to_string(), "timed out after 60s, waiting for the API server's reply");
    assert!(error.is_timeout() && error.outcome_unknown());
    assert_eq!(start.elapsed(), Duration::from_secs(60));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_covers_the_body_of_all_but_a_watch() {
    let transport = connect(scripted(|_| Some(quiet())).0);
    let error = transport.send(post("/")).await.unwrap().bytes().await.unwrap_err();
    assert!(error.is_timeout() && error.outcome_unknown());

    let mut watch = transport.send(get("/").watch()).await.unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(3600), watch.chunk()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_allows_a_burst_and_then_spaces_requests() {
    let (config, arrivals) = scripted(|_| Some(ok()));
    let transport = connect(config.rate_limit(2.0, 3));
    for _ in 0..2 {
        let start = Instant::now();
        join_all((0..6).map(|_| transport.text(get("/")))).await;
        let times: Vec<_> = arrivals.lock().drain(..).map(|at| (at - start).as_millis()).collect();
        assert_eq!(times, [0, 0, 0, 500, 1000, 1500]);
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn watches_and_isolated_transports_pass_the_rate_limit() {
    let transport = connect(scripted(|_| Some(ok())).0.rate_limit(0.001, 1));
    transport.text(get("/")).await;
    let error = transport.failure(post("/")).await;
    assert!(error.to_string().ends_with("rate limit") && !error.outcome_unknown(), "{error}");
    assert_eq!(transport.text(get("/").watch()).await, "ok");
    assert_eq!(transport.isolated().text(post("/")).await, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_senseless_rate_limit_is_an_error() {
    for (qps, burst) in [(0.0, 1), (-1.0, 1), (f64::NAN, 1), (1e-300, 1), (1.0, 0)] {
        let transport = connect(scripted(|_| Some(ok())).0.rate_limit(qps, burst));
        assert_eq!(transport.failure(get("/")).await.kind(), ErrorKind::Config, "{qps}");
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_are_counted() {
    let (config, _) =
        scripted(|n| [None, later(429, "1"), Some(ok())].into_iter().nth(n).flatten());
    let metrics = Metrics::default();
    Transport::new(config, "test", &metrics).text(get("/")).await;
    let page = metrics.render();
    for line in [
        r#"rest_client_requests_total{code="<error>",host="in-process",method="GET"} 1"#,
        r#"rest_client_requests_total{code="429",host="in-process",method="GET"} 1"#,
        r#"rest_client_requests_total{code="200",host="in-process",method="GET"} 1"#,
        r#"rest_client_request_retries_total{code="429",host="in-process",verb="GET"} 1"#,
        r#"rest_client_request_duration_seconds_count{host="in-process",verb="GET"} 3"#,
    ] {
        assert!(page.contains(line), "{line} is not in\n{page}");
    }
}
