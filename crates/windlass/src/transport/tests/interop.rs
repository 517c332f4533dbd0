//! The `kube::Client` on top of the transport.

use futures::AsyncBufReadExt;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, DeleteParams, LogParams};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::mock::Mock;
use super::*;
use crate::ErrorKind;

/// What kube's `exec`, `attach` and `portforward` ask of their client.
#[tokio::test]
async fn an_upgrade_gets_an_http1_connection_though_the_server_offers_http2() {
    let mock = Mock::start("h2", |mut request| {
        assert_eq!(request.version(), http::Version::HTTP_11);
        assert_eq!(request.headers()["authorization"], "Bearer mine");
        let upgrade = hyper::upgrade::on(&mut request);
        tokio::spawn(async {
            let (mut input, mut output) = tokio::io::split(TokioIo::new(upgrade.await.unwrap()));
            tokio::io::copy(&mut input, &mut output).await
        });
        reply(101, &[("connection", "Upgrade"), ("upgrade", "websocket")], "")
    })
    .await;
    let client = mock.transport_as(json!({"token": "mine"})).kube_client(None).await.unwrap();
    let request = http::Request::get("/api/v1/namespaces/a/pods/b/exec")
        .header("connection", "Upgrade")
        .header("upgrade", "websocket");
    let reply = client.send(request.body(kube::client::Body::empty()).unwrap()).await.unwrap();

    let mut session = TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    session.write_u8(42).await.unwrap();
    assert_eq!(session.read_u8().await.unwrap(), 42);
}

#[tokio::test(start_paused = true)]
async fn logs_are_followed_with_no_deadline() {
    let (config, _) = scripted(|_| {
        Some(streaming(futures::stream::once(async {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            Bytes::from("an hour later\n")
        })))
    });
    let pods = Api::<Pod>::default_namespaced(connect(config).kube_client(None).await.unwrap());
    let mut logs =
        pods.log_stream("web", &LogParams { follow: true, ..LogParams::default() }).await.unwrap();
    let mut line = String::new();
    logs.read_line(&mut line).await.unwrap();
    assert_eq!(line, "an hour later\n");
}

#[tokio::test]
async fn refusals_become_kubes_own_and_the_guard_stops_writes() {
    let status = r#"{"reason":"NotFound","details":{"name":"web"}}"#;
    let (config, arrivals) =
        scripted(move |_| Some(reply(404, &[("content-type", "application/json")], status)));
    let guard = Arc::new(|| Err(Error::new(ErrorKind::NotLeader, "deposed")));
    let pods =
        Api::<Pod>::default_namespaced(connect(config).kube_client(Some(guard)).await.unwrap());
    assert_eq!(pods.get_opt("web").await.unwrap(), None);
    let refused = pods.delete("web", &DeleteParams::default()).await.unwrap_err();
    assert!(refused.to_string().contains("deposed"));
    assert_eq!(arrivals.lock().len(), 1);
}
