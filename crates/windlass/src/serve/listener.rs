//! Binds a port and accepts connections until told to stop.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use socket2::{Domain, Socket, Type};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{self, Handler};
use super::{Request, Response, Tls};

/// The API server waits no longer than this for any webhook.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);

/// Further connections wait in the kernel's queue. This bounds the memory for heads and bodies.
const MAX_CONNECTIONS: usize = 1024;

/// A bound port. Connections queue up until [`serve`](Self::serve) is called.
pub(crate) struct Listener {
    socket: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
}

impl Listener {
    /// Binds `host:port`, `[ipv6]:port`, or `:port` for every address. Needs no runtime.
    pub(crate) fn bind(address: &str) -> io::Result<Self> {
        let bound = bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) = bound.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address:?}: {error}"))
        })?;
        Ok(Self { socket, address, tls: None })
    }

    /// Serves HTTPS instead of HTTP.
    pub(crate) fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until `stop`, then closes the port and waits for those in flight.
    /// Dropping the future cuts them off.
    pub(crate) async fn serve<F>(
        self,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
        stop: CancellationToken,
    ) -> io::Result<()>
    where
        F: Future<Output = Response> + Send + 'static,
    {
        self.accept(Arc::new(move |request| handler(request).boxed()), stop).await
    }

    async fn accept(self, handler: Handler, stop: CancellationToken) -> io::Result<()> {
        let Self { socket, address, tls } = self;
        let socket = tokio::net::TcpListener::from_std(socket)?;
        let mut reloading = pin!(async {
            match &tls {
                Some(tls) => tls.follow_files().await,
                None => std::future::pending().await,
            }
        });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                never = &mut reloading => match never {},
                Some(_) = connections.join_next() => {}
                accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        let (handler, stop) = (handler.clone(), stop.child_token());
                        connections.spawn(connection::serve(stream, tls.clone(), handler, stop));
                    }
                    Err(error) => {
                        // Most likely out of file descriptors, which takes time to mend.
                        tracing::warn!(%address, %error, "cannot accept a connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(socket);
        let drained = async { while connections.join_next().await.is_some() {} };
        if timeout(DRAIN_LIMIT, drained).await.is_err() {
            tracing::warn!(%address, connections = connections.len(), "cutting off requests");
        }
        Ok(())
    }
}

fn bind(address: &str) -> io::Result<std::net::TcpListener> {
    let invalid = |reason| io::Error::new(io::ErrorKind::InvalidInput, reason);
    let (host, port) =
        address.rsplit_once(':').ok_or_else(|| invalid("expected HOST:PORT or :PORT"))?;
    let port: u16 = port.parse().map_err(|_| invalid("the port must be from 0 to 65535"))?;
    if host.is_empty() {
        return match listen((Ipv6Addr::UNSPECIFIED, port).into()) {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                listen((Ipv4Addr::UNSPECIFIED, port).into()) // IPv6 is switched off
            }
            bound => bound,
        };
    }
    // Like Go, take a name's IPv4 address if it has one.
    let resolved = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    listen(resolved.ok_or_else(|| invalid("the host has no address"))?)
}

fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // On Windows this option would let two processes share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket.into())
}
