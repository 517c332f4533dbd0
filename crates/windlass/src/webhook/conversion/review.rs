//! Answers a ConversionReview.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use kube::core::Status;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Versions, kind_of};
use crate::serve::{self, Response};
use crate::webhook::review::{self, Body, Outcome};

pub(crate) const PATH: &str = "/convert";

/// The API server sends a whole list in one review.
pub(crate) const MAX_BODY: usize = 96 << 20;

/// A review larger than this would keep other requests waiting for milliseconds.
const MAX_INLINE: usize = 128 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: Option<String>,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(default)]
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    #[serde(borrow)]
    objects: Option<Vec<&'a RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    uid: &'a str,
    result: Status,
    converted_objects: Vec<Box<RawValue>>,
}

pub(crate) async fn answer(
    kinds: Arc<[Versions]>,
    headers: HeaderMap,
    body: Body,
) -> (Response, Outcome) {
    if body.as_ref().is_ok_and(|body| body.len() > MAX_INLINE) {
        let answered =
            tokio::task::spawn_blocking(move || answer_now(&kinds, &headers, &body)).await;
        let stopped =
            |_| (serve::text(StatusCode::SERVICE_UNAVAILABLE, "shutting down"), Outcome::Failed);
        return answered.unwrap_or_else(stopped);
    }
    answer_now(&kinds, &headers, &body)
}

fn answer_now(kinds: &[Versions], headers: &HeaderMap, body: &Body) -> (Response, Outcome) {
    let opened = review::open(headers, body).and_then(|Review { api_version, request }| {
        Ok((
            review::reply_version(api_version.as_deref(), "apiextensions.k8s.io")?.into_owned(),
            request,
        ))
    });
    let (api_version, request) = match opened {
        Ok(opened) => opened,
        Err(denial) => return (review::refuse(&denial), Outcome::Failed),
    };

    let objects = request.objects.iter().flatten();
    let converted = crate::panic::contain(|| {
        objects.map(|object| convert(kinds, object, &request.desired_api_version)).collect()
    });
    let (result, converted_objects, outcome) = match converted {
        Ok(Ok(objects)) => (Status::success(), objects, Outcome::Allowed),
        Ok(Err(message)) => (failure(message), Vec::new(), Outcome::Failed),
        Err(_) => {
            tracing::error!("Conversion panicked");
            (
                failure("internal error occurred during conversion".to_owned()),
                Vec::new(),
                Outcome::Panicked,
            )
        }
    };
    let response = Answer { uid: &request.uid, result, converted_objects };
    (
        review::reply(&review::Reply {
            api_version: &api_version,
            kind: "ConversionReview",
            response,
        }),
        outcome,
    )
}

fn failure(message: String) -> Status {
    Status { message, ..Status::failure("", "") }
}

fn convert(
    kinds: &[Versions],
    object: &RawValue,
    api_version: &str,
) -> Result<Box<RawValue>, String> {
    let object: Value =
        review::decode(object.get(), "object").map_err(|denial| denial.to_string())?;
    let kind = kind_of(&object);
    let field = |name| object["metadata"][name].as_str().unwrap_or_default();
    let key = crate::Key::new(field("namespace"), field("name"));

    let versions = kinds.iter().find(|versions| versions.hub.kind.same_objects(&kind));
    let converted = versions
        .ok_or_else(|| "no conversion is registered for its kind".to_owned())
        .and_then(|versions| versions.convert(object, api_version))
        .and_then(|object| {
            serde_json::value::to_raw_value(&object).map_err(|error| error.to_string())
        });
    converted.map_err(|reason| {
        // The reason may quote the object, so only the API server's caller gets it.
        tracing::warn!(%kind, object = %key, to = api_version, "Conversion failed");
        format!("cannot convert {kind} {key} to {api_version}: {reason}")
    })
}
