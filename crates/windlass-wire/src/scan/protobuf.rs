use std::ops::Range;

use super::{Header, Owner, Scanner, no_metadata, unreadable_key};
use crate::error::Result;
use crate::protobuf::{Payload, Reader, Record, last_bytes, text, write_varint};

/// The tag of field 1 with a length. It holds the metadata of every kind.
const METADATA_TAG: u8 = 1 << 3 | 2;

pub(super) fn scan<'a>(
    scanner: &'a mut Scanner,
    object: &'a [u8],
    header: &mut Header<'a>,
) -> Result<&'a [u8]> {
    let mut reader = Reader::new(object);
    let (before, metadata) = loop {
        let before = &object[..object.len() - reader.rest().len()];
        if let Record { number: 1, payload: Payload::Bytes(metadata) } =
            reader.next_record()?.ok_or_else(no_metadata)?
        {
            break (before, metadata);
        }
    };
    let managed_fields = read_metadata(metadata, header)?;
    if scanner.keep_managed_fields || managed_fields.is_empty() {
        return Ok(object);
    }
    let body = &mut scanner.body;
    body.extend_from_slice(before);
    body.push(METADATA_TAG);
    write_varint(body, metadata.len() - managed_fields.len());
    body.extend_from_slice(&metadata[..managed_fields.start]);
    body.extend_from_slice(&metadata[managed_fields.end..]);
    body.extend_from_slice(reader.rest());
    Ok(body)
}

/// Reads an `ObjectMeta`, and gives the place of its managedFields.
fn read_metadata<'a>(metadata: &'a [u8], header: &mut Header<'a>) -> Result<Range<usize>> {
    let mut managed_fields = 0..0;
    let mut reader = Reader::new(metadata);
    loop {
        let start = metadata.len() - reader.rest().len();
        let Some(Record { number, payload }) = reader.next_record()? else {
            return Ok(managed_fields);
        };
        match (number, payload) {
            (1, Payload::Bytes(name)) => header.name = text(name),
            (1, _) => return Err(unreadable_key("name")),
            (2, Payload::Bytes(prefix)) => header.generate_name = text(prefix),
            (3, Payload::Bytes(namespace)) => header.namespace = text(namespace),
            (3, _) => return Err(unreadable_key("namespace")),
            (5, Payload::Bytes(uid)) => header.uid = text(uid),
            (6, Payload::Bytes(version)) => header.resource_version = text(version),
            (7, Payload::Varint(generation)) => header.generation = generation as i64,
            (9, Payload::Bytes(time)) => header.deleting = !time.is_empty(),
            (11, Payload::Bytes(entry)) => {
                if let Ok([key, value]) = last_bytes(entry) {
                    header.labels.push((text(key), text(value)));
                }
            }
            (12, Payload::Bytes(entry)) => {
                if let Ok([key, value]) = last_bytes(entry) {
                    header.add_annotation(key, value);
                }
            }
            (13, Payload::Bytes(reference)) => header.owners.extend(read_owner(reference).ok()),
            (14, Payload::Bytes(_)) => header.has_finalizers = true,
            (17, _) => {
                reader.skip_run(number)?;
                managed_fields = start..metadata.len() - reader.rest().len();
            }
            _ => {}
        }
    }
}

fn read_owner(reference: &[u8]) -> Result<Owner<'_>> {
    let mut owner = Owner::default();
    let mut reader = Reader::new(reference);
    while let Some(Record { number, payload }) = reader.next_record()? {
        match (number, payload) {
            (1, Payload::Bytes(kind)) => owner.kind = text(kind),
            (3, Payload::Bytes(name)) => owner.name = text(name),
            (4, Payload::Bytes(uid)) => owner.uid = text(uid),
            (5, Payload::Bytes(api_version)) => owner.api_version = text(api_version),
            (6, Payload::Varint(flag)) => owner.controller = flag != 0,
            _ => {}
        }
    }
    Ok(owner)
}
