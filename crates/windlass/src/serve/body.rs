//! Reads a request's body, within limits on its size and on the sender's pace.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// A sender has this long, and a further microsecond for each byte that it has delivered.
const PATIENCE: Duration = Duration::from_secs(10);

/// This much of each body is outside the budget, so that large ones cannot crowd out the usual.
const ALLOWANCE: usize = 64 << 10;

/// The bytes that all of a server's request bodies may hold at once.
#[derive(Clone)]
pub(crate) struct BodyBudget(Arc<Semaphore>);

impl BodyBudget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }
}

/// A body, which gives its share of the budget back when the last reference to it is dropped.
#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl Received {
    fn push(&mut self, chunk: &[u8], budget: &BodyBudget) -> Result<(), BodyError> {
        let beyond = (self.bytes.len() + chunk.len()).saturating_sub(ALLOWANCE).min(chunk.len());
        let more = u32::try_from(beyond)
            .ok()
            .and_then(|bytes| budget.0.clone().try_acquire_many_owned(bytes).ok());
        let more = more.ok_or(BodyError::Busy)?;
        match &mut self.share {
            Some(share) => share.merge(more),
            None => self.share = Some(more),
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the request body is too large: it must be under {0} bytes")]
    TooLarge(usize),
    #[error("the request body arrived too slowly")]
    TooSlow,
    #[error("the server is holding too many large requests; try again")]
    Busy,
    #[error("the request body could not be read: {0}")]
    Broken(hyper::Error),
}

impl BodyError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
        }
    }
}

/// Reads a body of fewer than `limit` bytes. One that announces more is refused unread.
pub(crate) async fn read_body(
    mut body: Incoming,
    limit: usize,
    budget: &BodyBudget,
) -> Result<Bytes, BodyError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced >= limit {
        return Err(BodyError::TooLarge(limit));
    }
    let start = Instant::now();
    let mut received = Received::default();
    loop {
        let deadline = start + PATIENCE + Duration::from_micros(received.bytes.len() as u64);
        let frame = timeout_at(deadline, body.frame()).await.map_err(|_| BodyError::TooSlow)?;
        let Some(frame) = frame else { return Ok(Bytes::from_owner(received)) };
        let Ok(chunk) = frame.map_err(BodyError::Broken)?.into_data() else { continue };
        if received.bytes.len() + chunk.len() >= limit {
            return Err(BodyError::TooLarge(limit));
        }
        if received.bytes.is_empty() {
            if (1..=ALLOWANCE).contains(&announced) && chunk.len() == announced {
                return Ok(chunk);
            }
            received.bytes.reserve(announced.min(ALLOWANCE));
        }
        received.push(&chunk, budget)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
        let budget = BodyBudget::new(100);
        let receive = |size: usize| {
            let mut received = Received::default();
            vec![0; size].chunks(30).try_for_each(|chunk| received.push(chunk, &budget))?;
            Ok::<_, BodyError>(Bytes::from_owner(received))
        };
        let held = receive(ALLOWANCE + 100).unwrap();
        assert!(matches!(receive(ALLOWANCE + 1), Err(BodyError::Busy)));
        receive(ALLOWANCE).unwrap();
        drop(held);
        receive(ALLOWANCE + 100).unwrap();
    }
}
