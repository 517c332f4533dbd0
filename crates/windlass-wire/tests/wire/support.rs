//! Builds what a server would send, and drives the decoders.

use bytes::Bytes;
use proptest::test_runner::{Config, RngSeed};
use windlass_wire::{
    Encoding, Envelope, Error, EventType, ListDecoder, ListMeta, Schema, WatchDecoder,
};

pub(crate) const POD_JSON: &[u8] = include_bytes!("../twins/pod.json");

pub(crate) fn pod_protobuf() -> &'static [u8] {
    Envelope::open(include_bytes!("../twins/pod.pb")).unwrap().object
}

pub(crate) fn pod_schema() -> Schema {
    Schema::new("v1", "Pod")
}

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A protobuf record that holds a string, bytes or a message.
pub(crate) fn field(number: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(number << 3 | 2), &varint(content.len() as u64), content].concat()
}

/// A protobuf record that holds an integer or a boolean.
pub(crate) fn int(number: u64, value: i64) -> Vec<u8> {
    [varint(number << 3), varint(value as u64)].concat()
}

/// A protobuf record that holds a message with these records.
pub(crate) fn nest(number: u64, records: &[Vec<u8>]) -> Vec<u8> {
    field(number, records.concat())
}

pub(crate) fn envelope(kind: &str, object: &[u8]) -> Vec<u8> {
    let type_meta = nest(1, &[field(1, "v1"), field(2, kind)]);
    [b"k8s\0".to_vec(), type_meta, field(2, object), field(3, ""), field(4, "")].concat()
}

pub(crate) fn watch_frame(encoding: Encoding, event_type: &str, object: &[u8]) -> Vec<u8> {
    match encoding {
        Encoding::Json => {
            [format!(r#"{{"type":"{event_type}","object":"#).as_bytes(), object, b"}\n"].concat()
        }
        Encoding::Protobuf => {
            let event =
                [field(1, event_type), field(2, field(1, envelope("Pod", object)))].concat();
            [(event.len() as u32).to_be_bytes().to_vec(), event].concat()
        }
    }
}

/// Cuts a body into chunks whose sizes repeat those given.
fn chunks(body: &[u8], sizes: &[usize]) -> impl Iterator<Item = Bytes> {
    let mut rest = Bytes::copy_from_slice(body);
    let sizes = sizes.iter().cycle();
    sizes.map_while(move |&size| (!rest.is_empty()).then(|| rest.split_to(size.min(rest.len()))))
}

pub(crate) const WHOLE: &[usize] = &[usize::MAX];

pub(crate) fn read_watch(
    encoding: Encoding,
    body: &[u8],
    sizes: &[usize],
) -> Result<Vec<(EventType, Vec<u8>)>, Error> {
    let (mut decoder, mut events) = (WatchDecoder::new(encoding), Vec::new());
    for chunk in chunks(body, sizes) {
        decoder.push(chunk);
        while let Some(event) = decoder.next_event()? {
            events.push((event.event_type, event.object.to_vec()));
        }
    }
    decoder.finish().map(|()| events)
}

pub(crate) fn read_list(
    encoding: Encoding,
    body: &[u8],
    sizes: &[usize],
) -> Result<(Vec<Vec<u8>>, ListMeta), Error> {
    let (mut decoder, mut items) = (ListDecoder::new(encoding), Vec::new());
    for chunk in chunks(body, sizes) {
        decoder.push(chunk);
        while let Some(item) = decoder.next_item()? {
            items.push(item.to_vec());
        }
    }
    Ok((items, decoder.finish()?))
}

/// The message of the error that must have happened.
#[track_caller]
pub(crate) fn failure<T>(result: Result<T, Error>) -> String {
    result.err().expect("it must fail").to_string()
}
