//! Reads a request's body, within limits on its size and on the sender's pace.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

/// A sender has this long, and a further microsecond for each byte that it has delivered.
const PATIENCE: Duration = Duration::from_secs(10);

/// The most memory that a `Content-Length` header alone can claim.
const MAX_RESERVED: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the request body is too large: it must be under {0} bytes")]
    TooLarge(usize),
    #[error("the request body arrived too slowly")]
    TooSlow,
    #[error("the request body could not be read: {0}")]
    Broken(hyper::Error),
}

impl BodyError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
        }
    }
}

/// Reads a body of fewer than `limit` bytes. One that announces more is refused unread.
pub(crate) async fn read_body(mut body: Incoming, limit: usize) -> Result<Bytes, BodyError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced >= limit {
        return Err(BodyError::TooLarge(limit));
    }
    let start = Instant::now();
    let mut received = Vec::new();
    loop {
        let deadline = start + PATIENCE + Duration::from_micros(received.len() as u64);
        let frame = timeout_at(deadline, body.frame()).await.map_err(|_| BodyError::TooSlow)?;
        let Some(frame) = frame else { return Ok(received.into()) };
        let Ok(chunk) = frame.map_err(BodyError::Broken)?.into_data() else { continue };
        if received.len() + chunk.len() >= limit {
            return Err(BodyError::TooLarge(limit));
        }
        if received.is_empty() {
            if announced > 0 && chunk.len() == announced {
                return Ok(chunk);
            }
            received.reserve(announced.min(MAX_RESERVED));
        }
        received.extend_from_slice(&chunk);
    }
}
