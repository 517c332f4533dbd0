//! What one Pod costs on each path through the crate: `cargo bench -p windlass-wire [FILTER]`.
//!
//! Each figure is the best of many short rounds, which holds up on a busy machine. A decode
//! includes dropping the result.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use k8s_openapi::api::core::v1::Pod;
use kube_core::PartialObjectMeta;
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Envelope, Error, ListDecoder, Scanner, Schema, WatchDecoder};

fn main() -> Result<(), Error> {
    let schema = Schema::new("v1", "Pod");
    let json = include_bytes!("../tests/twins/pod.json").trim_ascii();
    let protobuf = Envelope::open(include_bytes!("../tests/twins/pod.pb"))?.object;

    for (encoding, object) in [(Protobuf, protobuf), (Json, json)] {
        let mut scanner = Scanner::new(schema.clone(), false);
        let body = scanner.scan(encoding, object)?.body.to_vec();
        println!("{encoding:?}: {} bytes, {} without managedFields", object.len(), body.len());
        measure(&format!("{encoding:?} scan"), || scanner.scan(encoding, object).map(drop))?;
        measure(&format!("{encoding:?} decode"), || schema.decode::<Pod>(encoding, &body))?;
        measure(&format!("{encoding:?} metadata"), || {
            schema.decode::<PartialObjectMeta>(encoding, &body)
        })?;
    }

    let line = Bytes::from([br#"{"type":"ADDED","object":"#, json, b"}\n"].concat());
    let mut watch = WatchDecoder::new(Json);
    measure("Json watch frame", || {
        watch.push(line.clone());
        watch.next_event().map(|event| event.is_some())
    })?;
    let item = Bytes::from([json, b","].concat());
    let mut list = ListDecoder::new(Json);
    list.push(Bytes::from(r#"{"items":["#));
    measure("Json list item", || {
        list.push(item.clone());
        list.next_item().map(|item| item.is_some())
    })?;

    let pod: Pod = schema.decode(Json, json)?;
    measure("plain serde_json", || Ok(serde_json::from_slice::<Pod>(json)))?;
    let pod =
        Pod { metadata: kube_core::ObjectMeta { managed_fields: None, ..pod.metadata }, ..pod };
    measure("clone of the result", || Ok(pod.clone()))?;
    measure("covers", || Ok(schema.covers::<Pod>()))
}

fn measure<T>(name: &str, mut work: impl FnMut() -> Result<T, Error>) -> Result<(), Error> {
    const RUNS: u32 = 50;
    if std::env::args().skip(1).any(|filter| !filter.starts_with('-') && !name.contains(&filter)) {
        return Ok(());
    }
    let (started, mut best) = (Instant::now(), Duration::MAX);
    while started.elapsed() < Duration::from_millis(400) {
        let round = Instant::now();
        for _ in 0..RUNS {
            black_box(work()?);
        }
        best = best.min(round.elapsed() / RUNS);
    }
    println!("  {name:<20} {best:>9.2?}");
    Ok(())
}
