//! Connections to the API server, from the socket up to one exchange of request and reply.

mod dial;
mod http1;
mod http2;
mod outbox;
mod pace;
mod pool;
mod socket;

use bytes::Bytes;
use http_body_util::BodyExt;
use tower::BoxError;

pub(super) use self::pool::Pool;
use super::config::{Service, ServiceBody};
use super::request::Class;
use crate::{Error, ErrorKind, Result};

/// Room for one request, ready to go out without further waiting.
pub(super) enum Channel {
    Http2(http2::Stream),
    Http1(http1::Connection),
    Service(Service),
}

/// An exchange that ended without a reply.
pub(super) enum Failure {
    /// The server provably did not act on the request.
    Unsent(Error),
    /// It may have.
    Lost(Error),
    /// No connection came about because of a certificate, ours or the server's.
    Handshake(Error),
    /// No connection came about for another reason.
    Unreachable(Error),
}

pub(super) enum Body {
    Http2(http2::Body),
    Http1(http1::Body),
    Service(ServiceBody),
}

impl Channel {
    pub(super) async fn exchange(
        self,
        request: http::Request<Bytes>,
        class: Class,
    ) -> Result<http::Response<Body>, Failure> {
        Ok(match self {
            Self::Http2(stream) => stream.exchange(request, class).await?.map(Body::Http2),
            Self::Http1(connection) => {
                Box::pin(connection.exchange(request, class)).await?.map(Body::Http1)
            }
            Self::Service(service) => {
                let reply = service(request.map(Into::into)).await;
                reply.map_err(|error| Failure::Lost(broken(error)))?.map(Body::Service)
            }
        })
    }
}

impl Body {
    /// Cancel safe.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        match self {
            Self::Http2(body) => body.chunk().await,
            Self::Http1(body) => body.chunk().await,
            Self::Service(body) => next_data(body).await,
        }
    }
}

async fn next_data<B>(body: &mut B) -> Result<Option<Bytes>>
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    while let Some(frame) = body.frame().await {
        if let Ok(data) = frame.map_err(broken)?.into_data() {
            return Ok(Some(data));
        }
    }
    Ok(None)
}

fn broken(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Transport, "the connection to the API server broke").with_source(cause)
}

fn silent() -> Error {
    Error::new(ErrorKind::Transport, "the connection to the API server fell silent")
}
