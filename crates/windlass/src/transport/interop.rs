//! A `kube::Client` on top of our transport, for exec, logs and existing code.

use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{CONTENT_TYPE, UPGRADE};
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use tower::BoxError;

use super::config::ServiceBody;
use super::request::{Class, Guard};
use super::{Request, Response, Transport};
use crate::Result;

impl Transport {
    /// A client that shares our credentials, connections, retries and metrics. `guard` is asked
    /// before each of its requests that is not a plain read.
    pub(crate) async fn kube_client(&self, guard: Option<Guard>) -> Result<kube::Client> {
        let transport = self.clone();
        let service =
            tower::service_fn(move |request| forward(transport.clone(), guard.clone(), request));
        Ok(kube::Client::new(service, self.default_namespace().await?))
    }
}

async fn forward(
    transport: Transport,
    guard: Option<Guard>,
    request: http::Request<kube::client::Body>,
) -> Result<http::Response<ServiceBody>, BoxError> {
    let (head, body) = request.into_parts();
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let mut request =
        Request::new(head.method.clone(), target.to_owned()).accept("application/json, */*");
    request.class = classify(&head);
    request.headers = head.headers;
    request.body = body.collect_bytes().await?;
    request.guard = guard.filter(|_| !request.is_read());

    match transport.send(request).await {
        Ok(response) => Ok(streamed(response)),
        // kube makes its own error of a refusal, and reads it as JSON.
        Err(error) => {
            let Some(status) = error.status() else { return Err(error.into()) };
            let body = Full::new(Bytes::from(serde_json::to_vec(status)?));
            let mut reply = http::Response::new(body.map_err(Into::into).boxed_unsync());
            *reply.status_mut() = StatusCode::from_u16(status.code)?;
            reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            Ok(reply)
        }
    }
}

fn classify(head: &http::request::Parts) -> Class {
    let is_watch =
        head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
    let lasts = matches!(
        head.uri.path().split('/').collect::<Vec<_>>()[..],
        ["", "api", "v1", "namespaces", _, "pods", _, "log"]
            | ["", "api", "v1", "namespaces", _, "pods" | "services", _, "proxy", ..]
            | ["", "api", "v1", "nodes", _, "proxy", ..]
    );
    if head.headers.contains_key(UPGRADE) {
        Class::Upgrade
    } else if is_watch || lasts {
        Class::Stream
    } else {
        Class::Call
    }
}

fn streamed(mut response: Response) -> http::Response<ServiceBody> {
    // The extensions hold the connection of an upgrade.
    let head = std::mem::replace(&mut response.head, http::Response::new(()).into_parts().0);
    let chunks = futures::stream::try_unfold(response, async |mut response| {
        Ok(response.chunk().await?.map(|chunk| (chunk, response)))
    });
    http::Response::from_parts(head, StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_logs_and_proxies_lose_their_deadline() {
        let lasts = |path: &str| {
            classify(&http::Request::get(path).body(()).unwrap().into_parts().0) == Class::Stream
        };
        assert!(lasts("/api/v1/namespaces/a/pods/b/log") && lasts("/api/v1/nodes/a/proxy/stats"));
        assert!(!lasts("/api/v1/namespaces/proxy/pods") && !lasts("/api/v1/namespaces/a/pods/log"));
    }
}
