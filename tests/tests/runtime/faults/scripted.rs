//! Servers that misbehave for minutes on end, on a paused clock.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::Response;
use http_body_util::StreamBody;
use hyper::body::Frame;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use windlass::{CacheConfig, CacheOptions, Cluster, Config, Patch, Query};
use windlass_behaviour::is_watching;

use super::rig::map;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

type Reply = Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

#[derive(Clone, Copy, PartialEq)]
enum Asked {
    List,
    Watch,
    Write,
}

/// A cache of ConfigMaps, and a server for it that has no streaming lists.
struct Script {
    cluster: Cluster,
    log: Arc<Mutex<Vec<(Asked, Duration)>>>,
}

impl Script {
    /// `answer` also gets the time since the start.
    fn run(answer: impl Fn(Asked, Duration) -> Reply + Clone + Send + Sync + 'static) -> Self {
        let (log, start) = (Arc::<Mutex<Vec<_>>>::default(), Instant::now());
        let kept = log.clone();
        let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let query = request.uri().query().unwrap_or_default();
            let asked = match request.method().as_str() {
                "GET" if query.contains("watch=true") => Asked::Watch,
                "GET" => Asked::List,
                _ => Asked::Write,
            };
            std::future::ready(Ok::<_, Infallible>(if query.contains("sendInitialEvents") {
                reply(422, "")
            } else {
                kept.lock().unwrap().push((asked, start.elapsed()));
                answer(asked, start.elapsed())
            }))
        });
        let cache = CacheConfig::new().kind::<ConfigMap>(CacheOptions::new());
        Self { cluster: Cluster::start("test", Config::from_service(server), cache).unwrap(), log }
    }

    fn times(&self, of: Asked) -> Vec<Duration> {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter(|(asked, _)| *asked == of)
            .map(|(_, at)| *at)
            .collect()
    }

    fn gaps(&self, of: Asked) -> Vec<Duration> {
        self.times(of).windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    async fn names(&self) -> Vec<String> {
        let keys = self.cluster.client().list_keys::<ConfigMap>(Query::all()).await.unwrap();
        keys.iter().map(|key| key.name().to_owned()).collect()
    }
}

/// A reply whose body comes after `delay`.
fn reply_after(delay: Duration, code: u16, body: impl ToString) -> Reply {
    let frame = Frame::data(Bytes::from(body.to_string()));
    let body = stream::once(async move {
        sleep(delay).await;
        Ok(frame)
    });
    let head = Response::builder().status(code).header("content-type", "application/json");
    head.body(StreamBody::new(body.boxed())).unwrap()
}

fn reply(code: u16, body: impl ToString) -> Reply {
    reply_after(Duration::ZERO, code, body)
}

fn item(name: &str, version: u32) -> Value {
    let version = version.to_string();
    json!({"metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": version}})
}

fn list_after(delay: Duration, items: &[Value], version: u32) -> Reply {
    let metadata = json!({"resourceVersion": version.to_string(), "continue": ""});
    reply_after(delay, 200, json!({"items": items, "metadata": metadata}))
}

/// A list of one object, which is at the list's own version.
fn list(name: &str, version: u32) -> Reply {
    list_after(Duration::ZERO, &[item(name, version)], version)
}

fn failure_in_stream(code: u16) -> String {
    format!("{}\n", json!({"type": "ERROR", "object": {"kind": "Status", "code": code}}))
}

#[tokio::test(start_paused = true)]
async fn backoff_is_capped_and_spreads_a_crowd() {
    let crowd: Vec<_> = (0..100).map(|_| Script::run(|_, _| reply(500, ""))).collect();
    sleep(5 * MINUTE).await;

    for gaps in crowd.iter().map(|script| script.gaps(Asked::List)) {
        assert!(gaps[0] < SECOND / 5, "{gaps:?}");
        assert!(gaps[6..].iter().all(|gap| (3.3..5.1).contains(&gap.as_secs_f64())), "{gaps:?}");
    }
    let lists: Vec<_> = crowd.iter().flat_map(|script| script.times(Asked::List)).collect();
    for second in 120..300 {
        let at_once = lists.iter().filter(|at| at.as_secs() == second).count();
        assert!(at_once < 60, "{at_once} of 100 asked in second {second}");
    }
}

#[tokio::test(start_paused = true)]
async fn backoff_starts_over_only_after_a_healthy_watch() {
    let script = Script::run(|asked, now| match asked {
        Asked::Watch if now < MINUTE => reply(200, failure_in_stream(500)),
        Asked::Watch => reply_after(MINUTE, 200, failure_in_stream(500)),
        _ => list("a", 1),
    });
    sleep(MINUTE).await;
    assert!(script.gaps(Asked::Watch)[6..].iter().all(|gap| *gap > 3 * SECOND));
    sleep(3 * MINUTE).await;
    assert!(*script.gaps(Asked::Watch).last().unwrap() < MINUTE + SECOND / 5);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_watch_waits_as_told_and_keeps_its_place() {
    let status = json!({"kind": "Status", "code": 429, "details": {"retryAfterSeconds": 20}});
    let script = Script::run(move |asked, _| match asked {
        Asked::Watch => reply(429, format!("{status:#}")),
        _ => list("a", 1),
    });
    sleep(5 * MINUTE).await;

    let gaps = script.gaps(Asked::Watch);
    assert!(gaps.len() > 9 && gaps.iter().all(|gap| *gap >= 20 * SECOND), "{gaps:?}");
    let metrics = script.cluster.metrics().render();
    assert!(metrics.contains("windlass_cache_lists_total{kind=\"ConfigMap.v1\"} 1\n"), "{metrics}");
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_never_gets_anywhere_is_reported_and_lists_take_its_place() {
    let (oversized, nested) = (" ".repeat(33 << 20) + "x", "[".repeat(100_000) + "\n");
    let cut_short = r#"{"type":"ADDED","object":{"metadata":"#.to_owned();
    let garbage = "<html>Sign in</html>\n".to_owned();
    for stream in [String::new(), failure_in_stream(500), cut_short, garbage, nested, oversized] {
        let start = stream.chars().take(40).collect::<String>();
        let script = Script::run(move |asked, now| match asked {
            Asked::Watch => reply(200, &stream),
            _ if now < SECOND / 20 => list("old", 1),
            _ => list("new", 2),
        });
        sleep(3 * SECOND).await;
        assert_eq!(script.names().await, ["new"], "{start:?}");
        let looks_well = async || {
            sleep(SECOND / 10).await;
            is_watching(&script.cluster)
        };
        assert!(!looks_well().await || !looks_well().await, "{start:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_outlives_its_timeout_is_replaced() {
    let script = Script::run(|asked, _| match asked {
        Asked::Watch => reply_after(1000 * MINUTE, 200, ""),
        _ => list("a", 1),
    });
    sleep(60 * MINUTE).await;
    let gaps = script.gaps(Asked::Watch);
    assert!(gaps.len() > 4 && gaps.iter().all(|gap| *gap < 616 * SECOND), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_list_may_finish_after_the_watch_has_missed_a_write() {
    let script = Script::run(|asked, now| match asked {
        Asked::List if now < SECOND => list("a", 1),
        Asked::List => list_after(25 * SECOND, &[item("b", 9)], 9),
        Asked::Watch => reply_after(1000 * MINUTE, 200, ""),
        Asked::Write => reply(200, item("a", 2)),
    });
    sleep(SECOND).await;
    let client = script.cluster.client().namespaced("a");
    client.patch::<ConfigMap>("a", Patch::merge(json!({}))).await.unwrap();

    sleep(3 * MINUTE).await;
    assert_eq!(script.names().await, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_cut_short_is_never_shown() {
    let script = Script::run(|asked, now| match asked {
        Asked::List if now < SECOND => list("old", 1),
        Asked::List => reply(200, format!(r#"{{"items":[{},"#, item("new", 2))),
        _ => reply_after(SECOND, 200, failure_in_stream(410)),
    });
    sleep(MINUTE).await;
    assert_eq!(script.names().await, ["old"]);
    assert!(!is_watching(&script.cluster));
}

#[tokio::test(start_paused = true)]
async fn a_write_below_the_watch_reveals_a_rewind_if_it_surely_made_its_version() {
    for write in ["create", "edit", "patch"] {
        let script = Script::run(|asked, now| match asked {
            Asked::List if now < SECOND => list("a", 100),
            Asked::List => list("restored", 7),
            Asked::Watch => reply_after(MINUTE, 200, ""),
            Asked::Write => reply(200, item("a", 7)),
        });
        sleep(SECOND).await;
        let client = script.cluster.client().namespaced("a");
        let stored = client.get::<ConfigMap>("a").await.unwrap().unwrap();
        let written = match write {
            "create" => client.create(&map("a")).await,
            "edit" => client.edit(&stored, |a| a.immutable = Some(true)).await,
            // One that changes nothing is answered with an old version.
            _ => client.patch("a", Patch::merge(json!({}))).await,
        };
        written.unwrap();
        assert_eq!(script.names().await, [if write == "patch" { "a" } else { "restored" }]);
    }
}

#[tokio::test(start_paused = true)]
async fn steady_writes_neither_cancel_the_list_after_a_rewind_nor_go_unseen() {
    let script = Script::run(|asked, now| match asked {
        Asked::List if now < SECOND => list("lost", 100),
        Asked::List => list_after(SECOND * 3 / 2, &[], 7),
        Asked::Watch => reply_after(MINUTE, 200, ""),
        Asked::Write => reply(200, item(&now.as_secs().to_string(), 6 + now.as_secs() as u32)),
    });
    let client = script.cluster.client().namespaced("a");
    for second in 1..10 {
        sleep(SECOND).await;
        client.create(&map(&second.to_string())).await.unwrap();
    }

    assert!(is_watching(&script.cluster));
    // The first write revealed the rewind, so the list has the last word on it.
    assert_eq!(script.names().await, ["2", "3", "4", "5", "6", "7", "8", "9"]);
}
