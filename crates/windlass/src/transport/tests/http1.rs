//! Servers that speak only HTTP/1.1, with or without TLS.

use serde_json::json;

use super::http2::numbering;
use super::mock::{Event, Mock};
use super::*;

#[tokio::test]
async fn connections_are_reused_and_added_as_needed() {
    for protocol in ["http/1.1", "plain"] {
        let mock = Mock::start(protocol, numbering).await;
        let transport = mock.transport();
        assert_eq!(transport.text(get("/")).await, "1");
        assert_eq!(transport.text(post("/")).await, "1");
        let _watch = transport.send(get("/quiet").watch()).await.unwrap();
        assert_eq!(transport.text(get("/")).await, "2");
    }
}

#[tokio::test]
async fn requests_go_below_the_servers_path_and_watches_are_kept_short() {
    let mock = Mock::start("plain", |request| {
        assert!(request.headers().contains_key("host"));
        reply(200, &[], request.uri().to_string())
    })
    .await;
    let transport =
        connect(mock.kubeconfig(json!({"server": format!("{}/k8s/", mock.url)}), json!({})));
    for (request, sent) in [
        (get("/p?timeoutSeconds=300"), "/k8s/p?timeoutSeconds=300"),
        (get("/p?timeoutSeconds=300&watch=true").watch(), "/k8s/p?watch=true&timeoutSeconds=10"),
        (get("/p?timeoutSeconds=2").watch(), "/k8s/p?timeoutSeconds=2"),
        (get("/p?sendInitialEvents=true").watch(), "/k8s/p?sendInitialEvents=true"),
    ] {
        assert_eq!(transport.text(request).await, sent);
    }
}

#[tokio::test]
async fn a_silent_watch_takes_the_other_silent_connections_with_it() {
    let mock = Mock::start("plain", numbering).await;
    let transport = mock.transport();
    let mut watch = transport.send(get("/quiet").watch()).await.unwrap();
    let (one, other) = (transport.send(get("/")).await, transport.send(get("/")).await);
    one.unwrap().bytes().await.and(other.unwrap().bytes().await).unwrap();

    mock.cause(Event::Freeze).await;
    hurry();
    let frozen = Instant::now();
    let (watched, written) = tokio::join!(watch.chunk(), transport.failure(post("/")));
    assert!(watched.unwrap_err().to_string().ends_with("fell silent"));
    assert!(written.outcome_unknown());
    assert!(frozen.elapsed() < Duration::from_secs(15), "{:?}", frozen.elapsed());
    tokio::time::resume();
    assert_eq!(transport.text(post("/")).await, "4");
}

#[tokio::test]
async fn a_streaming_list_that_has_gone_quiet_ends_cleanly() {
    let mock = Mock::start("plain", numbering).await;
    let mut watch =
        mock.transport().send(get("/quiet?sendInitialEvents=true").watch()).await.unwrap();
    hurry();
    assert_eq!(watch.chunk().await.unwrap(), None);
}
