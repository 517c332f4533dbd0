//! The small HTTP server under the probes, the metrics and the webhooks.

mod body;
mod connection;
mod listener;
#[cfg(test)]
mod tests;
mod tls;

use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};

pub(crate) use body::{BodyBudget, BodyError, read_body};
pub(crate) use listener::Listener;
pub(crate) use tls::{Pem, Tls};

pub(crate) type Request = http::Request<hyper::body::Incoming>;
pub(crate) type Response = http::Response<Bytes>;

/// A response whose body a browser will take for `content_type` and nothing else.
pub(crate) fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(crate) fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", body)
}
