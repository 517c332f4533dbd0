//! The transport against servers that the tests script: in-process for logic, on loopback for
//! anything that needs a socket.

mod credentials;
mod http1;
mod http2;
mod interop;
mod mock;
mod proxies;
mod replies;
mod retries;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Config, Request, Transport};
use crate::{Error, Metrics};

type Reply = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

fn reply(code: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let head = http::Response::builder().status(code);
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    head.body(Full::new(body.into()).boxed_unsync()).unwrap()
}

fn ok() -> Reply {
    reply(200, &[], "ok")
}

fn streaming(chunks: impl futures::Stream<Item = Bytes> + Send + 'static) -> Reply {
    let frames = futures::StreamExt::map(chunks, |chunk| Ok(Frame::data(chunk)));
    http::Response::new(StreamBody::new(frames).boxed_unsync())
}

/// A reply that starts and never goes on.
fn quiet() -> Reply {
    streaming(futures::stream::pending())
}

fn get(path: &str) -> Request {
    Request::new(Method::GET, path.to_owned())
}

fn post(path: &str) -> Request {
    Request::new(Method::POST, path.to_owned()).body("application/json", "{}".into())
}

fn connect(config: Config) -> Transport {
    Transport::new(config, "test", &Metrics::default())
}

impl Transport {
    async fn text(&self, request: Request) -> String {
        let body = self.send(request).await.unwrap().bytes().await.unwrap();
        String::from_utf8(body.into()).unwrap()
    }

    async fn failure(&self, request: Request) -> Error {
        self.send(request).await.err().expect("the request succeeded")
    }
}

/// When each request arrived.
type Arrivals = Arc<Mutex<Vec<Instant>>>;

/// An in-process server that answers its nth request with `script(n)`, or fails for `None`.
fn scripted(script: impl Fn(usize) -> Option<Reply> + Send + Sync + 'static) -> (Config, Arrivals) {
    let (script, arrivals) = (Arc::new(script), Arrivals::default());
    let log = arrivals.clone();
    let service = tower::service_fn(move |_| {
        let mut log = log.lock();
        log.push(Instant::now());
        std::future::ready(script(log.len() - 1).ok_or("connection reset"))
    });
    (Config::from_service(service), arrivals)
}

/// Pauses the clock, and keeps its jumps small enough for real sockets to answer in between.
fn hurry() {
    tokio::time::pause();
    tokio::spawn(async {
        loop {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
}

async fn within_reason(waiting: impl Future<Output = ()>) {
    tokio::time::timeout(Duration::from_secs(30), waiting).await.expect("it never happened");
}
