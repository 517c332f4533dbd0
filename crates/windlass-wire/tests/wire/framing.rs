use bytes::Bytes;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Envelope, EventType, ListDecoder, ListMeta, WatchDecoder};

use crate::support::*;

const EVENT_TYPES: [(&str, EventType); 5] = [
    ("ADDED", EventType::Added),
    ("MODIFIED", EventType::Modified),
    ("DELETED", EventType::Deleted),
    ("BOOKMARK", EventType::Bookmark),
    ("ERROR", EventType::Error),
];

/// JSON objects whose strings are full of what a careless search would take for structure.
pub(crate) fn json_object() -> impl Strategy<Value = Value> {
    let text = || r#"[\\"{}\[\],:\naé]{0,12}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    });
    btree_map(text(), value, 0..4).prop_map(Value::from_iter)
}

fn messages() -> impl Strategy<Value = Vec<Vec<u8>>> {
    vec(vec(any::<u8>(), 1..300), 0..6)
}

fn chunk_sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..4usize, 1..400usize], 1..6)
}

fn meta(token: &str) -> ListMeta {
    let continue_token = Some(token.to_owned()).filter(|token| !token.is_empty());
    ListMeta { resource_version: "42".into(), continue_token }
}

fn protobuf_list(items: &[Vec<u8>], token: &str) -> Vec<u8> {
    let mut list = nest(1, &[field(1, ""), field(2, "42"), field(3, token), int(4, 7)]);
    list.extend(items.iter().flat_map(|item| field(2, item)));
    envelope("PodList", &list)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_chunking_gives_the_same_events(
        objects in vec(json_object(), 0..6), messages in messages(), sizes in chunk_sizes(),
    ) {
        let texts = objects.iter().map(|object| object.to_string().into_bytes()).collect();
        for (encoding, objects) in [(Json, texts), (Protobuf, messages)] {
            let (mut body, mut events) = (Vec::new(), Vec::new());
            for (object, &(name, event_type)) in objects.into_iter().zip(EVENT_TYPES.iter().cycle()) {
                body.extend(watch_frame(encoding, name, &object));
                events.push((event_type, object));
            }
            prop_assert_eq!(read_watch(encoding, &body, &sizes).unwrap(), events);
        }
    }

    #[test]
    fn any_chunking_gives_the_same_json_items(
        items in vec(json_object(), 0..6), other in json_object(), token in r#"[a"]{0,2}"#,
        pretty in any::<bool>(), sizes in chunk_sizes(),
    ) {
        // Keys come out sorted, so the items are ahead of the metadata, as for a custom kind.
        let metadata = json!({"resourceVersion": "42", "continue": token});
        let list = json!({"a": other, "count": 3, "items": items, "kind": "]}", "metadata": metadata});
        let body = if pretty { format!("{list:#}\n") } else { list.to_string() };

        let (texts, found) = read_list(Json, body.as_bytes(), &sizes).unwrap();
        let parsed: Vec<Value> = texts.iter().map(|t| serde_json::from_slice(t).unwrap()).collect();
        prop_assert_eq!((parsed, found), (items, meta(&token)));
    }

    #[test]
    fn any_chunking_gives_the_same_protobuf_items(
        items in messages(), token in "a{0,2}", sizes in chunk_sizes(),
    ) {
        let body = protobuf_list(&items, &token);
        prop_assert_eq!(read_list(Protobuf, &body, &sizes).unwrap(), (items, meta(&token)));
    }
}

#[test]
fn chunks_may_pile_up_before_they_are_read() {
    let body = watch_frame(Protobuf, "ADDED", b"object").repeat(3);
    let mut decoder = WatchDecoder::new(Protobuf);
    for chunk in body.chunks(7) {
        decoder.push(Bytes::copy_from_slice(chunk));
        decoder.push(Bytes::new());
    }
    for _ in 0..3 {
        assert!(decoder.finish().is_err());
        assert_eq!(decoder.next_event().unwrap().unwrap().object, b"object");
    }
    decoder.finish().unwrap();
}

#[test]
fn a_frame_within_one_chunk_is_not_copied_even_after_one_that_was() {
    for encoding in [Json, Protobuf] {
        let mut body = Bytes::from(watch_frame(encoding, "ADDED", b"{}").repeat(2));
        let mut decoder = WatchDecoder::new(encoding);
        decoder.push(body.split_to(9));
        decoder.push(body.clone());
        let mut in_chunk = || {
            let object = decoder.next_event().unwrap().unwrap().object;
            body.as_ptr_range().contains(&object.as_ptr())
        };
        assert_eq!([in_chunk(), in_chunk()], [false, true]);
    }
}

#[test]
fn a_json_event_may_be_spaced_and_ordered_freely() {
    let body = b"\n{ \"object\" : {\"a\":1} , \"type\" : \"ADDED\" }\r\n\n{\"type\": \"ERROR\", \"object\": {} }\n";
    let expected = [(EventType::Added, br#"{"a":1}"#.to_vec()), (EventType::Error, b"{}".to_vec())];
    assert_eq!(read_watch(Json, body, WHOLE).unwrap(), expected);
}

#[test]
fn what_is_not_an_event_is_refused() {
    for line in ["<html>", "{}", r#"{"type":"ADDED"}"#, r#"{"type":"ADDED","object":null}"#] {
        assert!(read_watch(Json, format!("{line}\n").as_bytes(), WHOLE).is_err(), "{line}");
    }
    for encoding in [Json, Protobuf] {
        let message = failure(read_watch(encoding, &watch_frame(encoding, "MOVED", b"{}"), WHOLE));
        assert_eq!(message, "a watch event has an unknown type");
    }
}

#[test]
fn a_watch_that_is_cut_within_an_event_fails() {
    for encoding in [Json, Protobuf] {
        let frame = watch_frame(encoding, "ADDED", b"{}");
        for length in 1..frame.len() {
            let message = failure(read_watch(encoding, &frame[..length], WHOLE));
            assert_eq!(message, "the watch ended in the middle of an event");
        }
    }
}

/// A list that passed for complete would make a cache report the rest as deleted.
#[test]
fn a_list_that_is_cut_anywhere_fails() {
    let json = br#"{"metadata":{"resourceVersion":"42"},"items":[{"a":"}"},{}]}"#;
    for length in 0..json.len() {
        assert_eq!(failure(read_list(Json, &json[..length], WHOLE)), "the list is truncated");
    }
    let protobuf = protobuf_list(&[b"one".to_vec(), b"two".to_vec()], "");
    let empty_trailer = 4;
    for length in 0..protobuf.len() - empty_trailer {
        assert_eq!(
            failure(read_list(Protobuf, &protobuf[..length], WHOLE)),
            "the list is truncated"
        );
    }
}

#[test]
fn what_is_not_a_list_is_not_an_empty_list() {
    for body in ["{}", "[]", r#"{"kind":"Status","metadata":{}}"#, r#"{"items":{}}"#] {
        assert_eq!(failure(read_list(Json, body.as_bytes(), WHOLE)), "the response is not a list");
    }
    for body in
        [r#"{"items":[1]}"#, r#"{"items":[{},]}"#, r#"{"items":[{}{}]}"#, r#"{"items":[]}{"#]
    {
        assert!(read_list(Json, body.as_bytes(), WHOLE).is_err(), "{body}");
    }
    let status = envelope("Status", &[field(1, ""), field(2, "Failure")].concat());
    assert_eq!(failure(read_list(Protobuf, &status, WHOLE)), "the response is not a list");
    assert!(failure(read_list(Protobuf, b"<html>", WHOLE)).contains("not Kubernetes protobuf"));

    let nil = br#"{"metadata":{"resourceVersion":"42"},"items":null}"#;
    assert_eq!(read_list(Json, nil, WHOLE).unwrap(), (vec![], meta("")));
}

#[test]
fn a_list_cannot_be_finished_with_items_unread() {
    let mut decoder = ListDecoder::new(Json);
    decoder.push(Bytes::from(r#"{"items":[{}]}"#));
    assert!(failure(decoder.finish()).contains("before all its items were read"));
}

#[test]
fn an_envelope_that_is_cut_before_the_end_of_its_object_fails() {
    let body = envelope("Pod", b"object");
    let whole = Envelope::open(&body).unwrap();
    assert_eq!((whole.api_version, whole.kind, whole.object), ("v1", "Pod", &b"object"[..]));
    assert!((0..body.len() - 4).all(|length| Envelope::open(&body[..length]).is_err()));
}
