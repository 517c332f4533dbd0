//! However a body is cut into chunks, the decoders find the same in it, and what serde_json finds.
#![no_main]

use serde_json::Value;
use windlass_wire::{Encoding, Error, EventType, ListDecoder, ListMeta, WatchDecoder};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let (events, items) = (watch(encoding, body, usize::MAX), list(encoding, body, usize::MAX));
        for size in [1, 2 + body.len() % 23] {
            assert_eq!(watch(encoding, body, size).ok().as_ref(), events.as_ref().ok());
            assert_eq!(list(encoding, body, size).ok().as_ref(), items.as_ref().ok());
        }
        if let (Encoding::Json, Ok((items, _))) = (encoding, items) {
            compare_items(body, &items);
        }
    }
});

fn compare_items(body: &[u8], items: &[Vec<u8>]) {
    #[derive(serde::Deserialize)]
    struct List {
        items: Vec<Value>,
    }
    if let Ok(list) = serde_json::from_slice::<List>(body) {
        let parse = |item: &Vec<u8>| serde_json::from_slice::<Value>(item).unwrap();
        assert_eq!(items.iter().map(parse).collect::<Vec<_>>(), list.items);
    }
}

fn watch(encoding: Encoding, body: &[u8], size: usize) -> Result<Vec<(EventType, Vec<u8>)>, Error> {
    let (mut decoder, mut events) = (WatchDecoder::new(encoding), Vec::new());
    for chunk in body.chunks(size) {
        decoder.push(chunk.to_vec().into());
        while let Some(event) = decoder.next_event()? {
            events.push((event.event_type, event.object.to_vec()));
        }
    }
    decoder.finish().map(|()| events)
}

fn list(encoding: Encoding, body: &[u8], size: usize) -> Result<(Vec<Vec<u8>>, ListMeta), Error> {
    let (mut decoder, mut items) = (ListDecoder::new(encoding), Vec::new());
    for chunk in body.chunks(size) {
        decoder.push(chunk.to_vec().into());
        while let Some(item) = decoder.next_item()? {
            items.push(item.to_vec());
        }
    }
    Ok((items, decoder.finish()?))
}
