//! Asks the API server who a caller is, and whether they may get a path.

use std::collections::HashMap;
use std::time::Duration;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::serve::{Response, text};
use crate::transport::{Request, Transport};
use crate::{Error, ErrorKind, Result};

const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a revoked right may go unnoticed, and how long a new one.
const ALLOWED_FOR: Duration = Duration::from_secs(60);
const REFUSED_FOR: Duration = Duration::from_secs(5);
// Anyone who can reach the port can make up tokens, so what they can cost is bounded.
const MAX_REMEMBERED: usize = 128;
const MAX_REVIEWS_AT_ONCE: usize = 4;
const MAX_TOKEN_BYTES: usize = 16 * 1024;

pub(super) struct Access {
    reviewer: Transport,
    reviews: Semaphore,
    /// By token and path.
    verdicts: Mutex<HashMap<[String; 2], (Verdict, Instant)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Allowed,
    Forbidden,
    Unknown,
}

impl Access {
    pub(super) fn new(reviewer: Transport) -> Self {
        Self { reviewer, reviews: Semaphore::new(MAX_REVIEWS_AT_ONCE), verdicts: Mutex::default() }
    }

    /// The reply for a caller who may not get `path`.
    pub(super) async fn refusal(&self, headers: &HeaderMap, path: &str) -> Option<Response> {
        let verdict = match bearer_token(headers) {
            Some(token) => self.verdict(token, path).await,
            None => Ok(Verdict::Unknown),
        };
        match verdict {
            Ok(Verdict::Allowed) => None,
            Ok(Verdict::Forbidden) => {
                Some(text(StatusCode::FORBIDDEN, format!("this user may not get the URL {path}\n")))
            }
            Ok(Verdict::Unknown) => {
                let mut response =
                    text(StatusCode::UNAUTHORIZED, "a valid bearer token is needed\n");
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                Some(response)
            }
            Err(error) => {
                tracing::error!(%error, "cannot check a request for metrics");
                Some(text(StatusCode::INTERNAL_SERVER_ERROR, "cannot check the token\n"))
            }
        }
    }

    async fn verdict(&self, token: &str, path: &str) -> Result<Verdict> {
        let question = [token, path].map(str::to_owned);
        if let Some(&(verdict, expiry)) = self.verdicts.lock().get(&question)
            && Instant::now() < expiry
        {
            return Ok(verdict);
        }
        let review = async {
            let _turn = self.reviews.acquire().await;
            self.review(token, path).await
        };
        let verdict = tokio::time::timeout(REVIEW_TIMEOUT, review).await.map_err(|_| {
            Error::new(ErrorKind::Timeout, format!("no review within {REVIEW_TIMEOUT:?}"))
        })??;

        let now = Instant::now();
        let lifetime = if verdict == Verdict::Allowed { ALLOWED_FOR } else { REFUSED_FOR };
        let mut verdicts = self.verdicts.lock();
        verdicts.insert(question, (verdict, now + lifetime));
        if verdicts.len() > MAX_REMEMBERED {
            let soonest = verdicts.values().map(|&(_, expiry)| expiry).min();
            verdicts.retain(|_, &mut (_, expiry)| Some(expiry) > soonest);
        }
        Ok(verdict)
    }

    async fn review(&self, token: &str, path: &str) -> Result<Verdict> {
        let identity = self.ask("authentication", "TokenReview", json!({ "token": token })).await?;
        if identity["authenticated"] != true {
            return Ok(Verdict::Unknown);
        }
        let user = &identity["user"];
        let question = json!({
            "user": user["username"],
            "uid": user["uid"],
            "groups": user["groups"],
            "extra": user["extra"],
            "nonResourceAttributes": { "verb": "get", "path": path },
        });
        let decision = self.ask("authorization", "SubjectAccessReview", question).await?;
        Ok(if decision["allowed"] == true { Verdict::Allowed } else { Verdict::Forbidden })
    }

    /// Creates a review and returns its status.
    async fn ask(&self, group: &str, kind: &str, spec: Value) -> Result<Value> {
        let api_version = format!("{group}.k8s.io/v1");
        let path = format!("/apis/{api_version}/{}s", kind.to_ascii_lowercase());
        let review = json!({ "apiVersion": api_version, "kind": kind, "spec": spec });
        let request =
            Request::new(Method::POST, path).body("application/json", review.to_string().into());
        let reply = async { self.reviewer.send(request).await?.json::<Value>().await };
        let reply = reply.await.map_err(|error| error.context(format_args!("create {kind}")))?;
        Ok(reply["status"].clone())
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let token = token.trim();
    (scheme.eq_ignore_ascii_case("bearer") && (1..=MAX_TOKEN_BYTES).contains(&token.len()))
        .then_some(token)
}
