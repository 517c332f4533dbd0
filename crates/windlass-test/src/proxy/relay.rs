//! Serves one connection, over one of its own to the API server.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use http::uri::Authority as Address;
use http::{Request, Uri, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::sync::CancellationToken;

use crate::intercept::{Interceptor, LoggedRequest, Reply};
use crate::pki::Authority;

pub(super) type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What kube-apiserver allows a connection.
const MAX_STREAMS: u32 = 100;

pub(super) struct Relay {
    server: Address,
    authority: Arc<Authority>,
    roots: Arc<RootCertStore>,
    crypto: Arc<CryptoProvider>,
    acceptor: TlsAcceptor,
    interceptor: Interceptor,
}

impl Relay {
    pub(super) fn new(
        server: Address,
        authority: Arc<Authority>,
        interceptor: Interceptor,
    ) -> Fallible<Self> {
        #[expect(deprecated, reason = "the provider that kube uses; loopback needs no other")]
        let crypto = Arc::new(ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(authority.root.certificate_der()?)?;
        let roots = Arc::new(roots);
        let callers = WebPkiClientVerifier::builder_with_provider(roots.clone(), crypto.clone());
        let serving = authority.server()?;
        let mut tls = ServerConfig::builder_with_provider(crypto.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(callers.allow_unauthenticated().build()?)
            .with_single_cert(vec![serving.certificate_der()?], serving.key_der()?)?;
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { server, authority, roots, crypto, acceptor: Arc::new(tls).into(), interceptor })
    }

    /// Ends, and so closes the caller's connection, when the one to the server does.
    pub(super) async fn serve(&self, caller: TcpStream) -> Fallible<()> {
        // Dial first: while the server is down, the caller then fails before it has sent anything.
        let server = TcpStream::connect(self.server.as_str()).await?;
        server.set_nodelay(true)?;
        caller.set_nodelay(true)?;
        let caller = self.acceptor.accept(caller).await?;
        let shown = caller.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let name = ServerName::try_from(self.server.host().to_owned())?;
        let server = self.connector(shown)?.connect(name, server).await?;
        let (sender, upstream) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(server)).await?;

        let link = Link { sender, server: self.server.clone(), spent: CancellationToken::new() };
        let spent = link.spent.clone();
        let interceptor = self.interceptor.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let (link, interceptor) = (link.clone(), interceptor.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
                interceptor
                    .handle(Request::from_parts(head, body), |request| link.send(request))
                    .await
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http2().max_concurrent_streams(MAX_STREAMS);
        let mut downstream = pin!(builder.serve_connection(TokioIo::new(caller), service));
        // Its own task, so that a request still reaches the server after its caller has left.
        let mut upstream = tokio::spawn(upstream);
        tokio::select! {
            ended = &mut downstream => return ended,
            _ = &mut upstream => {}
            () = spent.cancelled() => {}
        }
        downstream.as_mut().graceful_shutdown();
        downstream.await
    }

    /// Shows the server the certificate that the caller showed, if it showed one.
    fn connector(&self, shown: Option<&CertificateDer<'_>>) -> Fallible<TlsConnector> {
        let tls = ClientConfig::builder_with_provider(self.crypto.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone());
        let mut tls = match shown.and_then(|shown| self.authority.holder(shown)) {
            Some(user) => {
                tls.with_client_auth_cert(vec![user.certificate_der()?], user.key_der()?)?
            }
            None => tls.with_no_client_auth(),
        };
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(tls).into())
    }
}

/// The connection to the server.
#[derive(Clone)]
struct Link {
    sender: SendRequest<Full<Bytes>>,
    server: Address,
    /// Cancelled once the server takes no more requests on it.
    spent: CancellationToken,
}

impl Link {
    async fn send(mut self, request: LoggedRequest) -> Reply {
        let mut request = request.http().clone().map(Full::new);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri =
            Uri::builder().scheme("https").authority(self.server).path_and_query(path).build();
        *request.uri_mut() = uri.map_err(io::Error::other)?;
        *request.version_mut() = Version::HTTP_2;
        request.headers_mut().remove(http::header::HOST);
        let response = self.sender.send_request(request).await;
        let mut response =
            response.inspect_err(|_| self.spent.cancel()).map_err(io::Error::other)?;
        *response.version_mut() = Version::default();
        Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }
}
