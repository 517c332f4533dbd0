use std::convert::Infallible;

use futures::future::join_all;
use serde_json::{Value, json};

use super::*;
use crate::{Config, Metrics};

/// Serves `documents` by path; a null document is a group version that is down.
#[derive(Clone, Default)]
struct Server {
    documents: Arc<Mutex<HashMap<&'static str, Value>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn mapper(&self) -> Mapper {
        let server = self.clone();
        let service = tower::service_fn(move |request: http::Request<_>| {
            let path = request.uri().path();
            server.requests.lock().push(path.to_owned());
            let (code, body) = match server.documents.lock().get(path) {
                None => (404, "404 page not found".to_owned()),
                Some(Value::Null) => (503, "service unavailable".to_owned()),
                Some(document) => (200, document.to_string()),
            };
            let reply = http::Response::builder().status(code).body(body).unwrap();
            std::future::ready(Ok::<_, Infallible>(reply))
        });
        Mapper::new(Transport::new(Config::from_service(service), "test", &Metrics::default()))
    }

    fn serve(&self, path: &'static str, resources: &[(&str, &str)]) {
        let resources = resources
            .iter()
            .map(|(name, kind)| json!({"name": name, "kind": kind, "namespaced": true}));
        self.documents.lock().insert(path, json!({"resources": resources.collect::<Vec<_>>()}));
    }

    /// The group `x.io` with the versions v1 and v2, of which it prefers v2.
    fn with_two_versions() -> Self {
        let server = Self::default();
        let group = json!({"preferredVersion": {"version": "v2"}, "versions": [{"version": "v1"}, {"version": "v2"}]});
        server.documents.lock().insert("/apis/x.io", group);
        server.serve("/apis/x.io/v1", &[("mice", "Mouse"), ("geese", "Goose")]);
        server.serve("/apis/x.io/v2", &[("mice", "Mouse")]);
        server
    }
}

#[tokio::test(start_paused = true)]
async fn one_request_serves_every_kind_of_a_group_version() {
    let server = Server::default();
    server.serve("/api/v1", &[("pods/status", "Pod"), ("pods", "Pod"), ("endpoints", "Endpoints")]);
    let mapper = server.mapper();
    for pod in join_all((0..5).map(|_| mapper.resolve("", None, "Pod"))).await {
        assert_eq!(
            pod.unwrap(),
            Mapping { version: "v1".into(), plural: "pods".into(), namespaced: true }
        );
    }
    assert_eq!(mapper.resolve("", Some("v1"), "Endpoints").await.unwrap().plural, "endpoints");
    assert_eq!(*server.requests.lock(), ["/api/v1"]);
}

#[tokio::test(start_paused = true)]
async fn the_most_preferred_version_that_has_the_kind_wins() {
    let mapper = Server::with_two_versions().mapper();
    assert_eq!(mapper.resolve("x.io", None, "Mouse").await.unwrap().version, "v2");
    assert_eq!(mapper.resolve("x.io", None, "Goose").await.unwrap().version, "v1");
}

#[tokio::test(start_paused = true)]
async fn a_new_kind_is_found_by_the_next_lookup() {
    let server = Server::default();
    let mapper = server.mapper();
    let error = mapper.resolve("x.io", Some("v1"), "Mouse").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownKind);
    assert_eq!(error.to_string(), "the API server does not serve kind Mouse of x.io/v1");
    server.serve("/apis/x.io/v1", &[("mice", "Mouse")]);
    assert_eq!(mapper.resolve("x.io", Some("v1"), "Mouse").await.unwrap().plural, "mice");
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_misses_makes_two_requests_a_second() {
    let server = Server::default();
    let (mapper, start) = (server.mapper(), Instant::now());
    let missing = async || {
        while start.elapsed() < Duration::from_secs(10) {
            assert!(mapper.resolve("x.io", Some("v1"), "Mouse").await.is_err());
        }
    };
    join_all((0..50).map(|_| missing())).await;
    assert!(server.requests.lock().len() <= 2 * start.elapsed().as_secs() as usize + 2);
}

#[tokio::test(start_paused = true)]
async fn a_dead_version_breaks_no_other_and_is_not_taken_for_a_miss() {
    let server = Server::with_two_versions();
    server.documents.lock().insert("/apis/x.io/v2", Value::Null);
    let mapper = server.mapper();
    assert_eq!(mapper.resolve("x.io", None, "Mouse").await.unwrap().version, "v1");
    assert_eq!(mapper.resolve("x.io", None, "Moose").await.unwrap_err().code(), Some(503));

    server.serve("/apis/x.io/v2", &[("moose", "Moose")]);
    assert_eq!(mapper.resolve("x.io", None, "Moose").await.unwrap().version, "v2");
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_group_notices_a_version_that_is_gone() {
    let server = Server::with_two_versions();
    let mapper = server.mapper();
    mapper.resolve("x.io", None, "Mouse").await.unwrap();
    server.documents.lock().remove("/apis/x.io/v2");
    mapper.forget("x");
    assert_eq!(mapper.resolve("x.io", None, "Mouse").await.unwrap().version, "v2");
    mapper.forget("x.io");
    assert_eq!(mapper.resolve("x.io", None, "Mouse").await.unwrap().version, "v1");
}

#[tokio::test(start_paused = true)]
async fn a_name_that_would_change_the_url_is_refused_before_any_request() {
    let server = Server::default();
    for (group, version) in [("..", "v1"), ("x.io/v1", "mice"), ("x.io", "v1?watch=true"), ("", "")]
    {
        let error = server.mapper().resolve(group, Some(version), "Mouse").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    assert!(server.requests.lock().is_empty());
}
