//! The status page and its JSON twin.

use std::future::pending;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::process::Command;
use windlass::LeaderElection;
use windlass::prelude::*;
use windlass_behaviour::{ANY_PORT, Stage, get, send, start};
use windlass_test::eventually;

const MARKUP: &str = r#"<img src=x onerror="document.title='injected'"> & </script>"#;
const CONTENT: &str = "the-content-of-an-object";

async fn status(manager: &Manager) -> Value {
    serde_json::from_str(&get(manager.status_address(), "/status.json").await.1).unwrap()
}

/// A leader with one object that fails, one that hangs, one that is polled and one that is done.
async fn troubled_operator(stage: &Stage) -> Manager {
    for name in ["fails", "hangs", "polled", "done"] {
        let data = Some([("key".to_owned(), CONTENT.to_owned())].into());
        let map = ConfigMap { data, ..stage.config_map(name) };
        stage.api().create(&Default::default(), &map).await.unwrap();
    }
    let election = LeaderElection::new().namespace(&stage.namespace);
    let manager =
        stage.manager().leader_election(election).status_address(ANY_PORT).build().unwrap();
    let reconcile = async |map: Arc<ConfigMap>, _: Context| match map.name() {
        "fails" => Err(anyhow::anyhow!(MARKUP).into()),
        "hangs" => pending().await,
        "polled" => Ok(Action::requeue_after(Duration::from_secs(600))),
        _ => Ok(Action::done()),
    };
    manager.add(Controller::for_kind::<ConfigMap>().workers(4).reconcile(reconcile)).unwrap();
    start(&manager);
    let is_troubled = |controller: &Value| {
        let mut rates = controller["rates"].as_array().unwrap().iter();
        ["failing", "running", "waiting"].map(|state| &controller["queue"][state]) == [1, 1, 1]
            && rates.any(|rate| rate["errors"] != 0.0)
    };
    eventually(async || status(&manager).await["controllers"][0].take())
        .satisfies(is_troubled)
        .await;
    manager
}

#[tokio::test]
async fn the_json_says_why_an_object_is_not_converging() {
    let stage = Stage::new().await;
    let manager = troubled_operator(&stage).await;
    let status = status(&manager).await;
    let key = |name| format!("{}/{name}", stage.namespace);

    let queue = &status["controllers"][0]["queue"];
    let (failing, waiting) = (&queue["failing_keys"][0], &queue["waiting_keys"][0]);
    assert_eq!([&failing["key"], &failing["error"]], [&key("fails"), MARKUP]);
    assert_eq!(waiting["key"], key("polled"));
    assert!(waiting["next_attempt_seconds"].as_f64() > Some(500.0));
    assert!(queue["running_keys"].as_array().unwrap().iter().any(|run| run["key"] == key("hangs")));

    let cache = &status["caches"][0];
    assert_eq!(
        json!([cache["kind"], cache["objects"], cache["watching"]]),
        json!(["ConfigMap.v1", 4, true])
    );
    assert_eq!(status["election"]["holder"], status["election"]["identity"]);
    assert!(status["election"]["leading"] == true && status["ready"] == true);
    assert!(!status.to_string().contains(CONTENT));
}

#[tokio::test]
async fn lists_are_bounded_and_a_filter_finds_any_object() {
    let manager = Stage::new().await.manager().status_address(ANY_PORT).build().unwrap();
    let keys =
        futures::stream::iter((0..5000).map(|number| Key::new("fleet", format!("ship-{number}"))));
    let poll = async |_: Key, _: Context| Ok(Action::requeue_after(Duration::from_secs(600)));
    manager
        .add(Controller::named::<Key>("fleet").watches(Source::stream(keys)).reconciler(poll))
        .unwrap();
    start(&manager);
    let waiting = async |path| {
        let status: Value =
            serde_json::from_str(&get(manager.status_address(), path).await.1).unwrap();
        let queue = &status["controllers"][0]["queue"];
        (queue["waiting"].clone(), queue["waiting_keys"].as_array().unwrap().len())
    };
    eventually(async || waiting("/status.json").await).is((json!(5000), 100)).await;
    assert_eq!(waiting("/status.json?filter=fleet%2Fship-432").await, (json!(5000), 11));
}

#[tokio::test]
async fn the_page_is_read_only_and_closed_to_other_sites() {
    let manager = Stage::new().await.manager().status_address(ANY_PORT).build().unwrap();
    start(&manager);
    let ask = async |method: &str, host: &str| {
        let server = format!("http://{}", manager.status_address().unwrap()).parse().unwrap();
        let request = http::Request::builder().method(method).uri("/").header("host", host);
        send(kube::Config::new(server), request).await.unwrap().0
    };
    assert_eq!(ask("GET", "localhost:8082").await, 200);
    assert_eq!(ask("GET", "[::1]:8082").await, 200);
    assert_eq!(ask("GET", "rebound.example.com:8082").await, 403);
    assert_eq!(ask("POST", "localhost").await, 405);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_browser_shows_names_and_errors_as_text() {
    let stage = Stage::new().await;
    let manager = troubled_operator(&stage).await;
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg("--no-proxy-server");
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    if profile.path().metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox"); // It will not start as root otherwise.
    }
    chromium.args(["--virtual-time-budget=2500", "--dump-dom"]);
    chromium.arg(format!("http://{}/", manager.status_address().unwrap()));
    let output = chromium.kill_on_drop(true).output().await.expect("chromium is on the PATH");
    let page = String::from_utf8(output.stdout).unwrap();

    let escaped = MARKUP.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let expected = [
        "<title>replica · Windlass</title>",
        "is held by this replica",
        &format!("{}/fails", stage.namespace),
        &escaped,
        "running now",
        "in 10 min",
        "<polyline",
        ">watching<",
    ];
    for expected in expected {
        assert!(page.contains(expected), "{expected} is missing from {page}");
    }
    assert!(!page.contains("<img") && !page.contains(CONTENT), "{page}");
}
