//! Failures that the server reports, in whichever encoding it chose.

use std::time::Duration;

use http::header::RETRY_AFTER;
use kube::core::Status;
use kube::core::response::StatusDetails;
use tokio::time::{Instant, timeout_at};
use windlass_wire::{Encoding, Envelope, Schema};

use super::Response;
use crate::{Error, ErrorKind};

/// A refusal can quote the largest object several times over.
const MAX_BODY: usize = 16 << 20;
/// The code alone will do if the explanation does not arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_QUOTED_CHARS: usize = 300;

/// The error in the `ERROR` event of a watch.
pub(crate) fn status_error(encoding: Encoding, status: &[u8]) -> Error {
    match decode(encoding, status) {
        Some(status) => Error::from_status(status),
        None => Error::new(ErrorKind::Decode, "the watch failed, and its Status cannot be decoded"),
    }
}

/// The error in a reply that is no success.
pub(super) async fn refusal(response: &mut Response, deadline: Instant) -> Error {
    let until = deadline.min(Instant::now() + BODY_TIMEOUT);
    let body = timeout_at(until, response.read_up_to(MAX_BODY)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();

    let mut status =
        from_body(response.content_type(), &body).unwrap_or_else(|| Status::failure("", ""));
    status.code = response.code();
    let header = response.head.headers.get(RETRY_AFTER);
    if let Some(seconds) = header.and_then(|value| value.to_str().ok()?.parse::<u32>().ok()) {
        let details = status.details.get_or_insert_with(|| StatusDetails {
            name: String::new(),
            group: String::new(),
            kind: String::new(),
            uid: String::new(),
            causes: Vec::new(),
            retry_after_seconds: 0,
        });
        details.retry_after_seconds = seconds.max(1);
    }
    Error::from_status(status)
}

/// Other bodies, such as a gateway's HTML, are not quoted: they may echo the request.
fn from_body(content_type: &str, body: &[u8]) -> Option<Status> {
    match Encoding::from_content_type(content_type) {
        Some(Encoding::Protobuf) => {
            let envelope =
                Envelope::open(body).ok().filter(|envelope| envelope.kind == "Status")?;
            decode(Encoding::Protobuf, envelope.object)
        }
        Some(Encoding::Json) => decode(Encoding::Json, body),
        None if content_type.is_empty() || content_type.starts_with("text/plain") => {
            decode(Encoding::Json, body).or_else(|| {
                let line = std::str::from_utf8(body).ok()?.trim().lines().next()?;
                Some(Status::failure(&line.chars().take(MAX_QUOTED_CHARS).collect::<String>(), ""))
            })
        }
        None => None,
    }
}

fn decode(encoding: Encoding, status: &[u8]) -> Option<Status> {
    Schema::new("v1", "Status").decode(encoding, status).ok()
}
