//! Answers the API server's TokenReviews.

use std::fmt;

use futures::future::BoxFuture;
use http::HeaderMap;
use k8s_openapi::api::authentication::v1::{TokenReviewStatus, UserInfo};
use serde::Deserialize;
use serde_json::json;

use super::Denial;
use super::review::{self, Body, Outcome};
use crate::serve::Response;
use crate::{Client, panic};

pub(super) const MAX_BODY: usize = 1 << 20;

const GROUP: &str = "authentication.k8s.io";

/// Tells who holds a bearer token. Serve one with
/// [`Endpoint::authentication`](super::Endpoint::authentication).
///
/// Any `async fn(TokenRequest) -> Result<Option<Identity>, Denial>` is one.
pub trait Authenticator: Send + Sync + 'static {
    /// The token's holder, or `None` for a token that is not known. An error also leaves the
    /// caller unauthenticated, and shows in the API server's log.
    fn authenticate(
        &self,
        request: TokenRequest,
    ) -> impl Future<Output = Result<Option<Identity>, Denial>> + Send;
}

impl<F, Fut> Authenticator for F
where
    F: Fn(TokenRequest) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Option<Identity>, Denial>> + Send,
{
    fn authenticate(
        &self,
        request: TokenRequest,
    ) -> impl Future<Output = Result<Option<Identity>, Denial>> + Send {
        self(request)
    }
}

/// An [`Authenticator`] of any type.
pub(super) trait AnyAuthenticator: Send + Sync {
    fn call(&self, request: TokenRequest) -> BoxFuture<'_, Result<Option<Identity>, Denial>>;
}

impl<A: Authenticator> AnyAuthenticator for A {
    fn call(&self, request: TokenRequest) -> BoxFuture<'_, Result<Option<Identity>, Denial>> {
        Box::pin(self.authenticate(request))
    }
}

/// A token that someone showed to the API server.
pub struct TokenRequest {
    spec: Spec,
    client: Client,
}

impl TokenRequest {
    /// The token, which is never empty.
    pub fn token(&self) -> &str {
        &self.spec.token
    }

    /// The audiences that the API server answers to.
    pub fn audiences(&self) -> &[String] {
        self.spec.audiences.as_deref().unwrap_or_default()
    }

    /// A client, which works on every replica.
    pub fn client(&self) -> &Client {
        &self.client
    }
}

/// Leaves the token out.
impl fmt::Debug for TokenRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenRequest").field("audiences", &self.audiences()).finish_non_exhaustive()
    }
}

/// The user that a token stands for.
#[derive(Clone, Debug)]
#[must_use]
pub struct Identity {
    user: UserInfo,
    audiences: Option<Vec<String>>,
}

impl Identity {
    /// A user in no group.
    pub fn new(username: impl Into<String>) -> Self {
        let user = UserInfo { username: Some(username.into()), ..Default::default() };
        Self { user, audiences: None }
    }

    /// Tells this user from an earlier one of the same name.
    pub fn uid(mut self, uid: impl Into<String>) -> Self {
        self.user.uid = Some(uid.into());
        self
    }

    /// Adds the user to a group.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.user.groups.get_or_insert_default().push(group.into());
        self
    }

    /// Adds a value that authorizers and admission webhooks can read.
    pub fn extra(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.user.extra.get_or_insert_default().entry(key.into()).or_default().push(value.into());
        self
    }

    /// Limits the token to the audiences that are added. With none, it is for the API server.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.get_or_insert_default().push(audience.into());
        self
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: Option<String>,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    token: String,
    audiences: Option<Vec<String>>,
}

pub(super) async fn answer(
    authenticator: &dyn AnyAuthenticator,
    headers: &HeaderMap,
    body: &Body,
    client: &Client,
) -> (Response, Outcome) {
    let mut api_version = format!("{GROUP}/v1");
    let asked = panic::contain_async(async {
        let Review { api_version: asked, spec } = review::open(headers, body)?;
        api_version = review::reply_version(asked.as_deref(), GROUP)?.into_owned();
        if spec.token.is_empty() {
            return Err(Denial::bad_request("the token is empty"));
        }
        authenticator.call(TokenRequest { spec, client: client.clone() }).await
    });

    let refusal =
        |error| TokenReviewStatus { authenticated: Some(false), error, ..Default::default() };
    let (status, outcome) = match asked.await {
        Ok(Ok(Some(Identity { user, audiences }))) => {
            let status = TokenReviewStatus {
                authenticated: Some(true),
                user: Some(user),
                audiences,
                error: None,
            };
            (status, Outcome::Allowed)
        }
        Ok(Ok(None)) => (refusal(None), Outcome::Denied),
        Ok(Err(denial)) => (refusal(Some(denial.to_string())), Outcome::of_denial(&denial)),
        Err(_) => {
            tracing::error!("Authenticator panicked");
            (
                refusal(Some("internal error occurred during authentication".to_owned())),
                Outcome::Panicked,
            )
        }
    };
    let reply = json!({"apiVersion": api_version, "kind": "TokenReview", "status": status});
    (review::reply(&reply), outcome)
}
