//! Calls a contestant's webhook as the API server does: over TLS, on an HTTP/1.1 connection that
//! stays open, one review at a time.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use windlass_test::{LocalWebhooks, eventually};

/// The `PORT:FOLDER` that tells a contestant where to serve.
pub(crate) fn argument(local: &LocalWebhooks<'_>) -> String {
    format!("{}:{}", local.address().port(), local.cert_dir().display())
}

pub(crate) struct Caller {
    sender: SendRequest<Full<Bytes>>,
    path: &'static str,
}

impl Caller {
    /// Waits until the contestant listens.
    pub(crate) async fn connect(local: &LocalWebhooks<'_>, path: &'static str) -> Self {
        Self { sender: eventually(async || handshake(local).await).await, path }
    }

    pub(crate) async fn call(&mut self, review: &Bytes) -> Result<Bytes> {
        let request = http::Request::post(self.path)
            .header("host", "localhost")
            .header("content-type", "application/json")
            .body(Full::new(review.clone()))?;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?.collect().await?.to_bytes())
    }
}

async fn handshake(local: &LocalWebhooks<'_>) -> Result<SendRequest<Full<Bytes>>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(local.ca().as_bytes())?)?;
    #[expect(deprecated, reason = "kube links ring already")]
    let config =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let socket = TcpStream::connect(local.address()).await?;
    socket.set_nodelay(true)?;
    let connector = TlsConnector::from(Arc::new(config));
    let stream = connector.connect(local.address().ip().into(), socket).await?;
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}
