//! A server on loopback, and certificates for it.

use std::convert::Infallible;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::broadcast;
use tokio_rustls::TlsAcceptor;

use super::{Config, Reply, Transport, connect};

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// As PEM.
pub(super) struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub(super) fn new() -> Self {
        let mut params = CertificateParams::new(["self.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, fastrand::u64(..).to_string());
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(super) fn own(&self) -> Pair {
        Pair { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    pub(super) fn issue(&self, name: &str) -> Pair {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0);
        Pair { certificate: certificate.unwrap().pem(), key: key.serialize_pem() }
    }
}

pub(super) fn acceptor(pair: &Pair, protocol: &str, clients: Option<&Authority>) -> TlsAcceptor {
    let provider = crate::crypto::provider();
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap();
    let builder = match clients {
        Some(clients) => {
            let mut roots = RootCertStore::empty();
            roots.add(clients.0.der().clone()).unwrap();
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            builder.with_client_cert_verifier(verifier.build().unwrap())
        }
        None => builder.with_no_client_auth(),
    };
    let chain = vec![CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let mut config = builder.with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![protocol.into(), "http/1.1".into()];
    Arc::new(config).into()
}

/// What happens to the connections that are open.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Freeze,
    Cut,
    GoAway,
}

/// Which connection a request came on, counted from 1.
#[derive(Clone, Copy)]
pub(super) struct ConnectionNumber(pub usize);

type Handler = Arc<dyn Fn(http::Request<Incoming>) -> Reply + Send + Sync>;

pub(super) struct Mock {
    pub url: String,
    pub authority: Authority,
    pub acceptor: Arc<Mutex<Option<TlsAcceptor>>>,
    folder: TempDir,
    accepted: Arc<AtomicUsize>,
    events: broadcast::Sender<Event>,
}

impl Mock {
    pub(super) const MAX_STREAMS: usize = 8;

    /// `protocol` is what TLS negotiates, or "plain" for no TLS.
    pub(super) async fn start(
        protocol: &str,
        handler: impl Fn(http::Request<Incoming>) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let (mock, listener) = Self::listen(protocol).await;
        let handler: Handler = Arc::new(handler);
        let (acceptor, accepted, events) =
            (mock.acceptor.clone(), mock.accepted.clone(), mock.events.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let number = ConnectionNumber(accepted.fetch_add(1, Ordering::SeqCst) + 1);
                let (acceptor, handler, events) =
                    (acceptor.lock().clone(), handler.clone(), events.subscribe());
                tokio::spawn(async move {
                    let Some(acceptor) = acceptor else {
                        return serve(socket, number, handler, events).await;
                    };
                    if let Ok(socket) = acceptor.accept(socket).await {
                        serve(socket, number, handler, events).await;
                    }
                });
            }
        });
        mock
    }

    /// For a test that speaks the protocol itself.
    pub(super) async fn listen(protocol: &str) -> (Self, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let authority = Authority::new();
        let tls =
            (protocol != "plain").then(|| acceptor(&authority.issue("127.0.0.1"), protocol, None));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mock = Self {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            authority,
            acceptor: Arc::new(Mutex::new(tls)),
            folder: TempDir::new().unwrap(),
            accepted: Arc::default(),
            events: broadcast::Sender::new(4),
        };
        mock.write("ca.crt", &mock.authority.own().certificate);
        (mock, listener)
    }

    pub(super) fn connections(&self) -> usize {
        self.accepted.load(Ordering::SeqCst)
    }

    pub(super) async fn cause(&self, event: Event) {
        let _ = self.events.send(event);
        while !self.events.is_empty() {
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Writes a kubeconfig for this server, with `cluster` merged over the usual settings.
    pub(super) fn kubeconfig(&self, cluster: Value, user: Value) -> Config {
        let mut settings = json!({"server": self.url, "certificate-authority": "ca.crt"});
        json_patch::merge(&mut settings, &cluster);
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "mock", "user": "me"}}],
            "clusters": [{"name": "mock", "cluster": settings}],
            "users": [{"name": "me", "user": user}],
        });
        self.write("kubeconfig", &kubeconfig.to_string());
        Config::from_kubeconfig(self.path("kubeconfig"))
    }

    pub(super) fn transport(&self) -> Transport {
        self.transport_as(json!({}))
    }

    pub(super) fn transport_as(&self, user: Value) -> Transport {
        connect(self.kubeconfig(json!({}), user))
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    number: ConnectionNumber,
    handler: Handler,
    mut events: broadcast::Receiver<Event>,
) {
    let service = hyper::service::service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(number);
        std::future::ready(Ok::<_, Infallible>(handler(request)))
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(Mock::MAX_STREAMS as u32);
    let mut connection =
        pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
    loop {
        tokio::select! {
            _ = &mut connection => return,
            Ok(event) = events.recv() => match event {
                Event::Freeze => {
                    drop(events);
                    return std::future::pending().await;
                }
                Event::Cut => return,
                Event::GoAway => connection.as_mut().graceful_shutdown(),
            }
        }
    }
}
