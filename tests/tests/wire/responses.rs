//! Responses other than a plain list.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::client::Body;
use kube::core::{DynamicObject, PartialObjectMeta, Status};
use serde_json::{Value, json};
use windlass_test::ControlPlane;
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Envelope, EventType, Scanner, Schema, WatchDecoder};

use crate::server::{JSON, PROTOBUF, Response, Server};

async fn events(mut response: Response, schema: &Schema, count: usize) -> Vec<(EventType, Value)> {
    let encoding = response.encoding;
    let mut decoder = WatchDecoder::new(encoding);
    let mut events = Vec::new();
    while events.len() < count {
        decoder.push(response.chunk().await.expect("the watch is open"));
        while let Some(event) = decoder.next_event().unwrap() {
            events.push((event.event_type, schema.decode(encoding, event.object).unwrap()));
        }
    }
    decoder.finish().unwrap();
    events
}

#[tokio::test]
async fn a_watch_gives_the_same_events_in_both_encodings() {
    let server = Server::shared().await;
    let plane = ControlPlane::shared().await;
    let namespace = plane.namespace().await;
    let watch = format!("/api/v1/namespaces/{namespace}/configmaps?watch=true&resourceVersion=0");
    let (json, protobuf) = (server.get(&watch, JSON).await, server.get(&watch, PROTOBUF).await);

    let api = kube::Api::<ConfigMap>::namespaced(plane.kube_client(), &namespace);
    // Larger than any chunk, so that each frame has to be joined.
    let map = json!({"metadata": {"name": "large"}, "data": {"text": "line\n".repeat(40_000)}});
    let map = api.create(&Default::default(), &serde_json::from_value(map).unwrap()).await.unwrap();
    let emptied = ConfigMap { data: None, ..map };
    api.replace("large", &Default::default(), &emptied).await.unwrap();
    api.delete("large", &Default::default()).await.unwrap();

    let schema = Schema::new("v1", "ConfigMap");
    let from_json = events(json, &schema, 3).await;
    let types: Vec<_> = from_json.iter().map(|event| event.0).collect();
    assert_eq!(types, [EventType::Added, EventType::Modified, EventType::Deleted]);
    assert!(events(protobuf, &schema, 3).await == from_json);
}

#[tokio::test]
async fn a_failure_reads_as_a_status() {
    let server = Server::shared().await;
    let path = "/api/v1/namespaces/wire/pods/absent";
    let body = server.get(path, PROTOBUF).await.bytes().await;
    let envelope = Envelope::open(&body).unwrap();
    let schema = Schema::new(envelope.api_version, envelope.kind);
    let status: Status = schema.decode(Protobuf, envelope.object).unwrap();

    assert!(status.is_not_found());
    assert_eq!(status, schema.decode(Json, &server.get(path, JSON).await.bytes().await).unwrap());
}

#[tokio::test]
async fn pages_lead_through_a_whole_list() {
    let server = Server::shared().await;
    for accept in [JSON, PROTOBUF] {
        let path = "/api/v1/namespaces/wire/pods?limit=1";
        let (first, meta) = server.list(path, accept).await;
        let token = meta.continue_token.expect("there are two Pods");
        let (second, meta) = server.list(&format!("{path}&continue={token}"), accept).await;
        assert_eq!((first.len(), second.len(), meta.continue_token), (1, 1, None));
        assert_ne!(first, second);
    }
}

#[tokio::test]
async fn bare_metadata_of_a_custom_kind_gets_its_kind_back() {
    let server = Server::shared().await;
    let path = "/apis/wire.example.com/v1/samples";
    let (whole, _) = server.list(path, JSON).await;
    let whole: DynamicObject = serde_json::from_slice(&whole[0]).unwrap();

    let schema = Schema::metadata_only("wire.example.com/v1", "Sample");
    for (encoding, accept) in [(Json, JSON), (Protobuf, PROTOBUF)] {
        let accept = format!("{accept};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let (items, _) = server.list(path, &accept).await;
        let mut scanner = Scanner::new(schema.clone(), true);
        let body = scanner.scan(encoding, &items[0]).unwrap().body;
        let partial: PartialObjectMeta = schema.decode(encoding, body).unwrap();
        assert_eq!((&partial.types, &partial.metadata), (&whole.types, &whole.metadata));
    }
}

#[tokio::test]
async fn the_metadata_view_of_a_whole_object_is_its_metadata() {
    let server = Server::shared().await;
    let body = server.get("/api/v1/namespaces/wire/pods/web", PROTOBUF).await.bytes().await;
    let (schema, object) = (Schema::new("v1", "Pod"), Envelope::open(&body).unwrap().object);

    let partial: PartialObjectMeta<Pod> = schema.decode(Protobuf, object).unwrap();
    assert_eq!(partial.types.unwrap().kind, "Pod");
    assert_eq!(partial.metadata, schema.decode::<Pod>(Protobuf, object).unwrap().metadata);
    assert!(!schema.covers::<DynamicObject>());
}

/// A Go client can store such a string, as the kubelet does when it cuts a message short.
#[tokio::test]
async fn a_string_that_is_not_utf8_reads_as_the_server_prints_it() {
    let server = Server::shared().await;
    let namespace = ControlPlane::shared().await.namespace().await;
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let entry = [field(1, b"text"), field(2, b"a\xe2\x82z\xff")].concat();
    let map = [field(1, &field(1, b"cut")), field(2, &entry)].concat();
    let type_meta = [field(1, b"v1"), field(2, b"ConfigMap")].concat();
    let body = [b"k8s\0".to_vec(), field(1, &type_meta), field(2, &map)].concat();

    let path = format!("/api/v1/namespaces/{namespace}/configmaps");
    let create = http::Request::post(&path).header("content-type", PROTOBUF);
    assert_eq!(server.send(create.body(Body::from(body)).unwrap()).await.code, 201);

    for (encoding, accept) in [(Json, JSON), (Protobuf, PROTOBUF)] {
        let (items, _) = server.list(&path, accept).await;
        let map: ConfigMap = Schema::new("v1", "ConfigMap").decode(encoding, &items[0]).unwrap();
        assert_eq!(map.data.unwrap()["text"], "a\u{fffd}\u{fffd}z\u{fffd}");
    }
}
