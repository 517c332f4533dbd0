//! A reply whose head has arrived.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::CONTENT_TYPE;
use http::response::Parts;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};
use windlass_wire::{Encoding, Schema};

use super::connection::Body;
use crate::{Error, ErrorKind, Histogram, Result};

/// For replies that are read whole. An object is at most a few MiB, and lists are streamed.
const MAX_WHOLE_REPLY: usize = 256 << 20;

/// Dropping it cancels the rest of the reply.
pub(crate) struct Response {
    pub(super) head: Parts,
    body: Body,
    deadline: Option<Deadline>,
    is_write: bool,
    received: usize,
    sizes: Histogram,
}

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub at: Instant,
    allowed: Duration,
}

impl Deadline {
    pub(super) fn after(allowed: Duration) -> Self {
        const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);
        Self { at: Instant::now() + allowed.min(NEVER), allowed }
    }

    pub(super) fn missed(self, waiting_for: &str) -> Error {
        let message = format!("timed out after {:?}, waiting for {waiting_for}", self.allowed);
        Error::new(ErrorKind::Timeout, message)
    }
}

impl Response {
    pub(super) fn new(
        reply: http::Response<Body>,
        deadline: Option<Deadline>,
        is_write: bool,
        sizes: Histogram,
    ) -> Self {
        let (head, body) = reply.into_parts();
        Self { head, body, deadline, is_write, received: 0, sizes }
    }

    pub(crate) fn code(&self) -> u16 {
        self.head.status.as_u16()
    }

    /// JSON, unless the reply says protobuf.
    pub(crate) fn encoding(&self) -> Encoding {
        Encoding::from_content_type(self.content_type()).unwrap_or(Encoding::Json)
    }

    pub(super) fn content_type(&self) -> &str {
        self.head
            .headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// The next piece of the body, or `None` at its end. Cancel safe.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = match self.deadline {
            Some(deadline) => timeout_at(deadline.at, self.body.chunk())
                .await
                .unwrap_or_else(|_| Err(deadline.missed("the rest of the reply"))),
            None => self.body.chunk().await,
        };
        let chunk = chunk.map_err(|error| error.with_outcome_unknown(self.is_write))?;
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        Ok(chunk)
    }

    pub(crate) async fn bytes(mut self) -> Result<Bytes> {
        self.read_up_to(MAX_WHOLE_REPLY).await
    }

    pub(crate) async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let is_write = self.is_write;
        Schema::new("", "").decode(Encoding::Json, &self.bytes().await?).map_err(|error| {
            Error::new(ErrorKind::Decode, "cannot decode the reply")
                .with_source(error)
                .with_outcome_unknown(is_write)
        })
    }

    pub(super) async fn read_up_to(&mut self, limit: usize) -> Result<Bytes> {
        let mut first = Bytes::new();
        let mut joined = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if self.received > limit {
                let problem = format!("the reply is larger than {} MiB", limit >> 20);
                return Err(
                    Error::new(ErrorKind::Decode, problem).with_outcome_unknown(self.is_write)
                );
            }
            // Most replies come in one piece, and are not copied.
            if chunk.len() == self.received {
                first = chunk;
            } else if !chunk.is_empty() {
                joined.reserve(first.len() + chunk.len());
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&chunk);
            }
        }
        Ok(if joined.is_empty() { first } else { joined.freeze() })
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        if self.deadline.is_some() {
            self.sizes.observe(self.received as f64);
        }
    }
}
