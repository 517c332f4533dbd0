//! Opening a byte stream to the server: TCP, then a proxy's tunnel, then TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower::{BoxError, ServiceExt};

use super::pace::Slack;
use super::socket::{Heard, Io, Socket};
use crate::transport::access::{Access, Tls};

/// rustls asks for 4 KiB at a time, which would be a system call for every 4 KiB of a list.
const READ_BUFFER: usize = 64 << 10;
/// Divided among a host's addresses, so that a dead one leaves time for the next.
const TCP_TIMEOUT: Duration = Duration::from_secs(6);

pub(super) struct Dialed {
    pub io: Box<dyn Io>,
    pub heard: Heard,
    pub slack: Slack,
    pub is_http2: bool,
}

pub(super) async fn dial(access: &Access, offer_http2: bool) -> Result<Dialed, BoxError> {
    let server = access.server.url("/")?;
    let (heard, slack) = (Heard::now(), Slack::default());
    let socket = |stream| Socket::new(stream, heard.clone(), slack.clone());
    let io = match &access.proxy {
        Some(proxy) => tunnel(proxy, server, access, socket).await?,
        None => tcp(server, socket).await?,
    };
    let Some(tls) = &access.tls else { return Ok(Dialed { io, heard, slack, is_http2: false }) };
    let mut config = tls.config.clone();
    if !offer_http2 {
        Arc::make_mut(&mut config).alpn_protocols.clear();
    }
    let io = TlsConnector::from(config).connect(tls.name.clone(), io).await?;
    let is_http2 = io.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok(Dialed { io: Box::new(io), heard, slack, is_http2 })
}

async fn tcp(
    address: Uri,
    socket: impl FnOnce(TcpStream) -> Socket,
) -> Result<Box<dyn Io>, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(TCP_TIMEOUT));
    // HTTP/1.1 has no pings. These find a dead host under a log stream or an exec session.
    connector.set_keepalive(Some(Duration::from_secs(6)));
    connector.set_keepalive_interval(Some(Duration::from_secs(2)));
    connector.set_keepalive_retries(Some(3));
    let stream = connector.oneshot(address).await?.into_inner();
    Ok(Box::new(BufReader::with_capacity(READ_BUFFER, socket(stream))))
}

async fn tunnel(
    proxy: &Intercept,
    server: Uri,
    access: &Access,
    socket: impl FnOnce(TcpStream) -> Socket,
) -> Result<Box<dyn Io>, BoxError> {
    let url = proxy.uri();
    let host = url.host().unwrap_or_default();
    let address = match url.port() {
        None if is_socks(proxy) => format!("socks5://{host}:1080").parse()?,
        _ => url.clone(),
    };
    let mut io = tcp(address, socket).await?;
    if url.scheme_str() == Some("https") {
        // As in Go, the proxy answers to the same authorities as the server.
        let mut config = match &access.tls {
            Some(tls) => (*tls.config).clone(),
            None => Tls::system_config()?,
        };
        config.alpn_protocols.clear();
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
        io = Box::new(TlsConnector::from(Arc::new(config)).connect(name, io).await?);
    }

    Ok(ask_for(server, proxy, io).await?.into_inner())
}

/// Has the proxy at the other end of `io` connect it to `server`.
fn ask_for(
    server: Uri,
    proxy: &Intercept,
    io: Box<dyn Io>,
) -> BoxFuture<'static, Result<TokioIo<Box<dyn Io>>, BoxError>> {
    let mut io = Some(TokioIo::new(io));
    let connected = tower::service_fn(move |_: Uri| {
        std::future::ready(io.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    if is_socks(proxy) {
        let mut socks = SocksV5::new(proxy.uri().clone(), connected);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        socks.oneshot(server).err_into().boxed()
    } else {
        let mut tunnel = Tunnel::new(proxy.uri().clone(), connected);
        if let Some(authorization) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        tunnel.oneshot(server).err_into().boxed()
    }
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}
