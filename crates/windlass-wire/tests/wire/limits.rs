use std::iter;

use bytes::Bytes;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{ListDecoder, MAX_DEPTH, MAX_FRAME_BYTES, Scanner, Schema, WatchDecoder};

use crate::support::*;

const TOO_LARGE: &str = "an object is larger than the limit of 32 MiB";

#[test]
fn a_claimed_length_is_refused_before_its_bytes_arrive() {
    assert_eq!(failure(read_watch(Protobuf, &[0xff; 4], WHOLE)), TOO_LARGE);

    let claim = |length| [vec![2 << 3 | 2], varint(length)].concat();
    let list = |length| [b"k8s\0".to_vec(), claim(u64::MAX), claim(length)].concat();
    assert_eq!(failure(read_list(Protobuf, &list(1 << 40), WHOLE)), TOO_LARGE);
    assert_eq!(failure(read_list(Protobuf, &list(1 << 20), WHOLE)), "the list is truncated");
    assert!(failure(pod_schema().decode::<Pod>(Protobuf, &claim(u64::MAX))).contains("truncated"));
}

#[test]
fn endless_json_is_refused_at_the_limit() {
    const MIB: usize = 1 << 20;
    let filler = iter::repeat_n(Bytes::from(vec![b'a'; MIB]), MAX_FRAME_BYTES / MIB + 1);

    let mut watch = WatchDecoder::new(Json);
    filler.clone().for_each(|chunk| watch.push(chunk));
    assert_eq!(failure(watch.next_event()), TOO_LARGE);

    let mut list = ListDecoder::new(Json);
    list.push(Bytes::from(r#"{"items":[{"a":""#));
    filler.for_each(|chunk| list.push(chunk));
    assert_eq!(failure(list.next_item()), TOO_LARGE);
}

/// A definition in which objects and lists lie `depth` deep, through a chain of `not`.
fn deep_definition(depth: usize) -> (Vec<u8>, Vec<u8>) {
    let nots = depth - 6;
    let schema = format!("{}{{}}{}", r#"{"not":"#.repeat(nots), "}".repeat(nots));
    let json =
        format!(r#"{{"spec":{{"versions":[{{"schema":{{"openAPIV3Schema":{schema}}}}}]}}}}"#);
    let schema = (0..nots).fold(Vec::new(), |inner, _| field(28, inner));
    (json.into_bytes(), field(2, field(7, field(4, field(1, schema)))))
}

/// It runs on a test thread, which has the 2 MiB of stack that a tokio worker has.
#[test]
fn both_encodings_have_the_same_limit_on_depth() {
    let schema = Schema::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    for (depth, accepted) in [(MAX_DEPTH, true), (MAX_DEPTH + 1, false), (5_000, false)] {
        let (json, protobuf) = deep_definition(depth);
        for (encoding, object) in [(Json, json), (Protobuf, protobuf)] {
            let typed = schema.decode::<CustomResourceDefinition>(encoding, &object);
            assert_eq!(typed.is_ok(), accepted, "{encoding:?} at {depth}");
            assert_eq!(schema.to_json_exact(encoding, &object).is_ok(), accepted);
        }
    }
}

#[test]
fn depth_does_not_limit_what_is_only_passed_over() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let item = format!(r#"{{"metadata":{{"managedFields":{deep},"name":"deep"}}}}"#);
    let (items, _) =
        read_list(Json, format!(r#"{{"items":[{item}]}}"#).as_bytes(), &[999]).unwrap();
    assert_eq!(
        Scanner::new(pod_schema(), false).scan(Json, &items[0]).unwrap().header.name,
        "deep"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_object_is_never_decoded(cut in any::<Index>()) {
        let json = POD_JSON.trim_ascii();
        prop_assert!(pod_schema().decode::<Pod>(Json, &json[..cut.index(json.len())]).is_err());
        // A message that is cut between two top-level fields is well formed: framing catches that.
        let message = field(2, nest(2, &[field(1, "name"), nest(6, &[int(3, 8080)])]));
        let length = 1 + cut.index(message.len() - 1);
        prop_assert!(pod_schema().decode::<Pod>(Protobuf, &message[..length]).is_err());
    }

    /// Besides never panicking, a scan must not reject or alter what a full decode accepts.
    #[test]
    fn a_damaged_object_scans_if_it_decodes(damage in vec((any::<Index>(), any::<u8>()), 1..4)) {
        for (encoding, object) in [(Json, POD_JSON), (Protobuf, pod_protobuf())] {
            let mut object = object.to_vec();
            for (place, byte) in &damage {
                *place.get_mut(&mut object) = *byte;
            }
            let mut scanner = Scanner::new(pod_schema(), true);
            let scanned = scanner.scan(encoding, &object);
            let typed = pod_schema().decode::<Pod>(encoding, &object);
            if let (Ok(pod), Ok(_)) = (typed, pod_schema().decode::<Value>(encoding, &object))
                && let Some(name) = &pod.metadata.name
            {
                let scanned = scanned.unwrap();
                prop_assert_eq!(&scanned.header.name, name);
                prop_assert_eq!(pod_schema().decode::<Pod>(encoding, scanned.body).unwrap(), pod);
            }
        }
    }
}
