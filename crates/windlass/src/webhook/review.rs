//! What admission, conversion and token reviews have in common.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Denial;
use crate::serve::{self, Response};

/// The limit of Go's JSON decoder. What is decoded here, and not just skipped, may nest 128 deep.
const MAX_DEPTH: usize = 10_000;

/// A request's body, or why it cannot be had.
pub(super) type Body = Result<Bytes, Denial>;

/// How a request ended, which its HTTP status does not tell.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Allowed,
    Denied,
    Failed,
    Panicked,
}

impl Outcome {
    pub(super) fn of_denial(denial: &Denial) -> Self {
        if matches!(denial.code(), 400 | 408 | 413 | 500..) { Self::Failed } else { Self::Denied }
    }
}

/// Decodes the review that a request carries.
pub(super) fn open<'a, T: Deserialize<'a>>(
    headers: &HeaderMap,
    body: &'a Body,
) -> Result<T, Denial> {
    let body = body.as_ref().map_err(Denial::clone)?;
    if body.is_empty() {
        return Err(Denial::bad_request("the request body is empty"));
    }
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Denial::bad_request(format!(
            "the Content-Type is {media_type:?}, not application/json"
        )));
    }
    if nests_too_deep(body) {
        return Err(Denial::bad_request(format!(
            "the request is nested more than {MAX_DEPTH} deep"
        )));
    }
    let text = str::from_utf8(body).map_err(|_| Denial::bad_request("the request is not UTF-8"))?;
    serde_json::from_str(text)
        .map_err(|error| Denial::bad_request(format!("cannot decode the review: {error}")))
}

fn nests_too_deep(json: &[u8]) -> bool {
    if json.len() <= MAX_DEPTH || memchr::memchr2_iter(b'{', b'[', json).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    })
}

/// Decodes a part of a review. `what` names it in the error.
pub(super) fn decode<T: DeserializeOwned>(json: &str, what: &str) -> Result<T, Denial> {
    windlass_wire::decode_json(json.as_bytes())
        .map_err(|error| Denial::bad_request(format!("cannot decode the {what}: {error}")))
}

/// A review that holds a `response`, in the version that was asked in.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply<'a, T> {
    pub(super) api_version: &'a str,
    pub(super) kind: &'static str,
    pub(super) response: T,
}

/// The `apiVersion` to answer with: the caller's, if it is v1 or v1beta1 of `group`.
pub(super) fn reply_version<'a>(
    asked: Option<&'a str>,
    group: &str,
) -> Result<Cow<'a, str>, Denial> {
    let Some(asked) = asked else { return Ok(format!("{group}/v1").into()) };
    match asked.strip_prefix(group) {
        Some("/v1" | "/v1beta1") => Ok(asked.into()),
        _ => Err(Denial::bad_request(format!("the apiVersion is {asked:?}, not {group}/v1"))),
    }
}

pub(super) fn reply(review: &impl Serialize) -> Response {
    match serde_json::to_vec(review) {
        Ok(json) => serve::respond(StatusCode::OK, "application/json", json),
        Err(error) => serve::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// A refusal in plain HTTP, for a protocol that has no reply without a request.
pub(super) fn refuse(denial: &Denial) -> Response {
    let status = StatusCode::from_u16(denial.code()).unwrap_or(StatusCode::BAD_REQUEST);
    serve::text(status, denial.to_string())
}
