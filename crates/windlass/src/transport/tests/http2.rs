//! How HTTP/2 connections are shared, replaced and watched over.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::mock::{ConnectionNumber, Event, Mock};
use super::*;
use crate::ErrorKind;

/// `/quiet` never ends. Anything else tells which connection it came on.
pub(super) fn numbering(request: http::Request<hyper::body::Incoming>) -> Reply {
    let ConnectionNumber(number) = request.extensions().get().unwrap();
    if request.uri().path() == "/quiet" { quiet() } else { reply(200, &[], number.to_string()) }
}

#[tokio::test]
async fn calls_share_a_connection_apart_from_watches_and_isolated_transports() {
    let mock = Mock::start("h2", numbering).await;
    let transport = mock.transport();
    let calls = join_all((0..Mock::MAX_STREAMS).map(|_| transport.text(post("/")))).await;
    assert_eq!(calls, ["1"; Mock::MAX_STREAMS]);
    assert_eq!(transport.text(get("/").watch()).await, "2");
    assert_eq!(transport.isolated().text(get("/")).await, "3");
    assert_eq!(transport.clone().text(get("/")).await, "1");
}

#[tokio::test]
async fn streams_past_the_servers_limit_get_just_enough_connections() {
    let mock = Mock::start("h2", numbering).await;
    let transport = mock.transport();
    for _ in 0..2 {
        let watches = (0..3 * Mock::MAX_STREAMS + 1).map(|_| transport.send(get("/quiet").watch()));
        assert!(join_all(watches).await.iter().all(Result::is_ok));
        assert_eq!(mock.connections(), 4);
    }
}

#[tokio::test]
async fn unread_streams_hold_little_memory_and_stall_no_other() {
    const CHUNK: usize = 16 << 10;
    let produced = Arc::new(AtomicUsize::new(0));
    let counter = produced.clone();
    let mock = Mock::start("h2", move |request| {
        let counter = (request.uri().path() == "/unread").then(|| counter.clone());
        streaming(futures::stream::repeat_with(move || {
            counter.as_ref().map(|counter| counter.fetch_add(CHUNK, Ordering::SeqCst));
            Bytes::from_static(&[0; CHUNK])
        }))
    })
    .await;
    let transport = mock.transport();
    let unread =
        join_all((1..Mock::MAX_STREAMS).map(|_| transport.send(get("/unread").watch()))).await;

    let mut watch = transport.send(get("/").watch()).await.unwrap();
    let mut received = 0;
    while received < 8 << 20 {
        received += watch.chunk().await.unwrap().unwrap().len();
    }
    assert_eq!(mock.connections(), 1);
    assert!(produced.load(Ordering::SeqCst) < unread.len() * (2 << 20));
}

#[tokio::test]
async fn after_a_goaway_open_streams_go_on_and_new_ones_move() {
    let (events, feed) = futures::channel::mpsc::unbounded();
    let feed = Mutex::new(Some(feed));
    let mock = Mock::start("h2", move |request| {
        feed.lock().take().map_or_else(|| numbering(request), streaming)
    })
    .await;
    let transport = mock.transport();
    let mut open = transport.send(get("/")).await.unwrap();

    mock.cause(Event::GoAway).await;
    within_reason(async { while transport.text(post("/")).await != "2" {} }).await;
    events.unbounded_send(Bytes::from("more")).unwrap();
    assert_eq!(open.chunk().await.unwrap().unwrap(), "more");
}

/// Answers each connection's first request with a GOAWAY, then hangs up. Counts those requests.
async fn sending_away(last_processed_stream: u8) -> (Mock, Arc<AtomicUsize>) {
    const HEADERS: u8 = 1;
    const PING: u8 = 6;
    let (mock, listener) = Mock::listen("h2").await;
    let acceptor = mock.acceptor.lock().clone().unwrap();
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    tokio::spawn(async move {
        loop {
            let mut socket = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            socket.read_exact(&mut [0; 24]).await.unwrap();
            socket.write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0]).await.unwrap();
            let mut head = [0; 9];
            while socket.read_exact(&mut head).await.is_ok() {
                let mut payload = vec![0; head[2].into()];
                socket.read_exact(&mut payload).await.unwrap();
                if head[3] == PING {
                    socket
                        .write_all(&[&[0, 0, 8, PING, 1, 0, 0, 0, 0][..], &payload].concat())
                        .await
                        .unwrap();
                } else if head[3] == HEADERS {
                    counter.fetch_add(1, Ordering::SeqCst);
                    let goaway =
                        [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_processed_stream, 0, 0, 0, 0];
                    socket.write_all(&goaway).await.unwrap();
                    socket.shutdown().await.unwrap();
                }
            }
        }
    });
    (mock, requests)
}

#[tokio::test]
async fn a_goaway_repeats_only_the_writes_that_it_says_were_not_processed() {
    let (mock, requests) = sending_away(0).await;
    assert!(!mock.transport().failure(post("/")).await.outcome_unknown());
    assert_eq!(requests.load(Ordering::SeqCst), 4);

    let (mock, requests) = sending_away(1).await;
    assert!(mock.transport().failure(post("/")).await.outcome_unknown());
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_cut_stream_is_an_error_and_not_an_end() {
    for protocol in ["h2", "http/1.1", "plain"] {
        let mock = Mock::start(protocol, numbering).await;
        let transport = mock.transport();
        let mut watch = transport.send(get("/quiet").watch()).await.unwrap();
        mock.cause(Event::Cut).await;
        assert_eq!(watch.chunk().await.unwrap_err().kind(), ErrorKind::Transport);
        assert_eq!(transport.text(get("/").watch()).await, "2");
    }
}

#[tokio::test]
async fn a_quiet_connection_lives_and_a_silent_one_is_replaced() {
    let mock = Mock::start("h2", numbering).await;
    let transport = mock.transport();
    let mut watch = transport.send(get("/quiet").watch()).await.unwrap();
    hurry();
    assert!(tokio::time::timeout(Duration::from_secs(31), watch.chunk()).await.is_err());

    mock.cause(Event::Freeze).await;
    let frozen = Instant::now();
    assert!(watch.chunk().await.unwrap_err().to_string().ends_with("fell silent"));
    assert!(frozen.elapsed() <= Duration::from_secs(12), "{:?}", frozen.elapsed());
    tokio::time::resume();
    assert_eq!(transport.text(get("/").watch()).await, "2");
}

#[tokio::test]
async fn a_request_that_hears_nothing_until_its_deadline_sends_the_next_elsewhere() {
    let mock = Mock::start("h2", numbering).await;
    let transport = mock.transport();
    assert_eq!(transport.text(post("/")).await, "1");
    mock.cause(Event::Freeze).await;
    hurry();
    assert!(transport.failure(post("/").timeout(Duration::from_secs(2))).await.is_timeout());
    tokio::time::resume();
    assert_eq!(transport.text(post("/")).await, "2");
}

#[tokio::test]
async fn requests_that_wait_for_one_dead_handshake_fail_together() {
    let (mock, _never_accepts) = Mock::listen("h2").await;
    let transport = mock.transport();
    transport.default_namespace().await.unwrap();
    hurry();
    let start = Instant::now();
    for error in join_all((0..5).map(|_| transport.failure(post("/")))).await {
        assert!(
            error.to_string().starts_with(&format!("cannot connect to {}", mock.url)),
            "{error}"
        );
        assert!(!error.outcome_unknown());
    }
    assert!(start.elapsed() < Duration::from_secs(11));
}

#[tokio::test]
async fn dropping_the_transport_ends_its_tasks() {
    for protocol in ["h2", "plain"] {
        let mock = Mock::start(protocol, numbering).await;
        let runtime = tokio::runtime::Handle::current().metrics();
        let before = runtime.num_alive_tasks();
        let transport = mock.transport();
        transport.text(get("/")).await;
        let watch = transport.send(get("/quiet").watch()).await.unwrap();
        drop((transport, watch));
        within_reason(async {
            while runtime.num_alive_tasks() > before {
                tokio::task::yield_now().await;
            }
        })
        .await;
    }
}
