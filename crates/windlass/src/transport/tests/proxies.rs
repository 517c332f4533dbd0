//! Tunnels through a proxy.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::mock::{Mock, acceptor};
use super::*;

/// Serves one tunnel to the mock, and returns how it was asked for.
async fn through(scheme: &'static str) -> String {
    let mock = Mock::start("h2", |_| ok()).await;
    let (proxy, listener) = Mock::listen("plain").await;
    let tls = acceptor(&mock.authority.issue("127.0.0.1"), "h2", None);
    let upstream = mock.url.replace("https://", "");
    let (asked, request) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let socket = listener.accept().await.unwrap().0;
        let mut socket: BufReader<Box<dyn Duplex>> = BufReader::new(match scheme {
            "https" => Box::new(tls.accept(socket).await.unwrap()),
            _ => Box::new(socket),
        });
        let request =
            if scheme == "socks5" { socks(&mut socket).await } else { tunnel(&mut socket).await };
        asked.send(request).unwrap();
        let mut upstream = TcpStream::connect(upstream).await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut socket, &mut upstream).await;
    });

    let url = proxy.url.replace("http://", &format!("{scheme}://ann:p%40ss@"));
    let transport = connect(mock.kubeconfig(json!({"proxy-url": url}), json!({})));
    assert_eq!(transport.text(get("/")).await, "ok");
    request.await.unwrap()
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

async fn tunnel(socket: &mut BufReader<Box<dyn Duplex>>) -> String {
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        assert_ne!(socket.read_line(&mut request).await.unwrap(), 0);
    }
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    request
}

async fn socks(socket: &mut BufReader<Box<dyn Duplex>>) -> String {
    let mut request = Vec::new();
    for (expected, answer) in
        [(3, &[5, 2][..]), (10, &[1, 0]), (10, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])]
    {
        socket.take(expected).read_to_end(&mut request).await.unwrap();
        socket.write_all(answer).await.unwrap();
    }
    String::from_utf8_lossy(&request).into_owned()
}

#[tokio::test]
async fn http_and_https_proxies_get_a_connect_with_their_password() {
    for scheme in ["http", "https"] {
        let request = through(scheme).await;
        assert!(request.starts_with("CONNECT 127.0.0.1:"), "{request}");
        assert!(request.contains("Basic YW5uOnBAc3M="), "{request}");
    }
}

#[tokio::test]
async fn a_socks_proxy_gets_its_password() {
    assert!(through("socks5").await.contains("ann\x04p@ss"));
}

#[tokio::test]
async fn a_proxy_that_refuses_is_named_without_its_password() {
    let proxy = Mock::start("plain", |_| reply(407, &[], "")).await;
    let mock = Mock::start("h2", |_| ok()).await;
    let config =
        mock.kubeconfig(json!({"proxy-url": proxy.url.replace("//", "//ann:hush@")}), json!({}));
    let message = connect(config).failure(get("/")).await.to_string();
    assert!(message.contains(&format!("through the proxy {}", proxy.url)), "{message}");
    assert!(message.contains("authorization required") && !message.contains("hush"), "{message}");
}
