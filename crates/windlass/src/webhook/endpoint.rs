//! Anything that a webhook server can serve.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use http::request::Parts;

use super::admission::{self, Chain};
use super::authentication::{self, AnyAuthenticator, Authenticator};
use super::conversion::{self, Versions};
use super::review::{self, Body, Outcome};
use crate::serve::{self, Response};
use crate::{Client, Error, panic};

/// Something to add to a manager or a [`Server`](super::Server). A [`Webhook`](super::Webhook)
/// and a [`Conversion`](super::Conversion) turn into one by themselves.
#[must_use]
pub struct Endpoint {
    pub(super) services: Vec<(String, Service)>,
    pub(super) mistake: Option<Error>,
}

impl Endpoint {
    pub(super) fn new(services: impl IntoIterator<Item = (String, Service)>) -> Self {
        Self { services: services.into_iter().collect(), mistake: None }
    }

    /// Answers TokenReviews at `path`, for the API server's
    /// `--authentication-token-webhook-config-file`.
    ///
    /// ```
    /// use windlass::webhook::{Denial, Endpoint, Identity, TokenRequest};
    ///
    /// # async fn look_up(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
    /// async fn authenticate(request: TokenRequest) -> Result<Option<Identity>, Denial> {
    ///     let holder = look_up(request.token()).await?;
    ///     Ok(holder.map(|name| Identity::new(name).group("staff")))
    /// }
    ///
    /// let endpoint = Endpoint::authentication("/authenticate", authenticate);
    /// ```
    pub fn authentication(path: impl Into<String>, authenticator: impl Authenticator) -> Self {
        Self::new([(path.into(), Service::Authentication(Arc::new(authenticator)))])
    }

    /// Answers plain HTTP at `path`, with bodies of under 7 MiB.
    pub fn http<F>(
        path: impl Into<String>,
        handler: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = http::Response<Bytes>> + Send + 'static,
    {
        Self::new([(path.into(), Service::Http(Arc::new(move |request| handler(request).boxed())))])
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.services.iter().map(|(path, _)| path)).finish()
    }
}

/// What answers at one path.
#[derive(Clone)]
pub(super) enum Service {
    Admission(Box<Chain>),
    Conversion(Arc<[Versions]>),
    Authentication(Arc<dyn AnyAuthenticator>),
    Http(Arc<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Response> + Send + Sync>),
}

impl Service {
    pub(super) fn check(&self) -> Result<(), String> {
        match self {
            Self::Admission(chain) => Ok(chain.check()?),
            Self::Conversion(kinds) => kinds.iter().try_for_each(Versions::check),
            Self::Authentication(_) | Self::Http(_) => Ok(()),
        }
    }

    /// This service together with another for the same path.
    pub(super) fn join(self, other: Self) -> Result<Self, String> {
        match (self, other) {
            (Self::Admission(mut chain), Self::Admission(other)) => {
                chain.extend(*other)?;
                Ok(Self::Admission(chain))
            }
            (Self::Conversion(kinds), Self::Conversion(others)) => {
                match others.iter().find(|other| kinds.iter().any(|kind| kind.name == other.name)) {
                    Some(twice) => Err(format!("{} has a conversion already", twice.name)),
                    None => Ok(Self::Conversion(kinds.iter().chain(&*others).cloned().collect())),
                }
            }
            _ => Err("the path is taken".to_owned()),
        }
    }

    pub(super) fn max_body(&self) -> usize {
        match self {
            Self::Admission(_) | Self::Http(_) => admission::MAX_BODY,
            Self::Conversion(_) => conversion::MAX_BODY,
            Self::Authentication(_) => authentication::MAX_BODY,
        }
    }

    pub(super) async fn answer(
        &self,
        head: Parts,
        body: Body,
        client: &Client,
    ) -> (Response, Outcome) {
        match self {
            Self::Admission(chain) => chain.answer(&head.headers, &body, client).await,
            Self::Conversion(kinds) => conversion::answer(kinds.clone(), head.headers, body).await,
            Self::Authentication(authenticator) => {
                authentication::answer(&**authenticator, &head.headers, &body, client).await
            }
            Self::Http(handler) => {
                let request = match body {
                    Ok(body) => http::Request::from_parts(head, body),
                    Err(denial) => return (review::refuse(&denial), Outcome::Failed),
                };
                match panic::contain_async(async { handler(request).await }).await {
                    Ok(response) if response.status().is_server_error() => {
                        (response, Outcome::Failed)
                    }
                    Ok(response) if response.status().is_client_error() => {
                        (response, Outcome::Denied)
                    }
                    Ok(response) => (response, Outcome::Allowed),
                    Err(_) => {
                        (serve::text(StatusCode::INTERNAL_SERVER_ERROR, "panic"), Outcome::Panicked)
                    }
                }
            }
        }
    }
}
