use std::borrow::Cow;

use super::{Header, Owner, Scanner, no_metadata, unreadable_key};
use crate::error::Result;
use crate::json::{Cursor, Quoted, malformed};

/// Copies the object member by member until nothing is left to change, and the rest in one piece.
pub(super) fn scan<'a>(
    scanner: &'a mut Scanner,
    object: &'a [u8],
    header: &mut Header<'a>,
) -> Result<&'a [u8]> {
    let mut cursor = Cursor::new(object);
    if !cursor.enter(b'{') {
        return Err(malformed());
    }
    scanner.body.extend_from_slice(scanner.json_start.as_bytes());
    let (mut api_version, mut kind, mut metadata) = (false, false, false);
    while !(api_version && kind && metadata) {
        let Some(key) = cursor.next_key()? else {
            scanner.body.push(b'}');
            break;
        };
        let start = cursor.member_start();
        match key.bytes(&mut scanner.scratch[0]) {
            b"apiVersion" => api_version = cursor.skip_value().map(|_| true)?,
            b"kind" => kind = cursor.skip_value().map(|_| true)?,
            b"metadata" if cursor.enter(b'{') => {
                metadata = true;
                scan_metadata(scanner, object, &mut cursor, header)?;
            }
            _ => {
                cursor.skip_value()?;
                scanner.body.push(b',');
                scanner.body.extend_from_slice(&object[start..cursor.position()]);
            }
        }
    }
    if !metadata {
        return Err(no_metadata());
    }
    scanner.body.extend_from_slice(&object[cursor.position()..]);
    Ok(&scanner.body)
}

fn scan_metadata<'a>(
    Scanner { keep_managed_fields, body, scratch, .. }: &mut Scanner,
    object: &'a [u8],
    cursor: &mut Cursor<'a>,
    header: &mut Header<'a>,
) -> Result<()> {
    body.extend_from_slice(br#","metadata":{"#);
    let empty = body.len();
    while let Some(key) = cursor.next_key()? {
        let start = cursor.member_start();
        match key.bytes(&mut scratch[0]) {
            b"name" => header.name = key_part(cursor, "name")?,
            b"namespace" => header.namespace = key_part(cursor, "namespace")?,
            b"uid" => header.uid = text(cursor)?,
            b"resourceVersion" => header.resource_version = text(cursor)?,
            b"generateName" => header.generate_name = text(cursor)?,
            b"generation" => {
                let digits = str::from_utf8(cursor.skip_value()?);
                header.generation = digits.ok().and_then(|n| n.parse().ok()).unwrap_or(0);
            }
            b"deletionTimestamp" => header.deleting = cursor.string()?.is_some(),
            b"finalizers" if cursor.enter(b'[') => {
                while cursor.next_element()? {
                    header.has_finalizers |= cursor.string()?.is_some();
                }
            }
            b"labels" => {
                each_pair(cursor, |key, value| header.labels.push((key.text(), value.text())))?;
            }
            b"annotations" => each_pair(cursor, |key, value| {
                let [for_key, for_value] = scratch;
                header.add_annotation(key.bytes(for_key), value.bytes(for_value));
            })?,
            b"ownerReferences" if cursor.enter(b'[') => {
                while cursor.next_element()? {
                    header.owners.extend(read_owner(cursor, &mut scratch[0])?);
                }
            }
            b"managedFields" if !*keep_managed_fields => {
                cursor.skip_value()?;
                continue;
            }
            _ => _ = cursor.skip_value()?,
        }
        if body.len() > empty {
            body.push(b',');
        }
        body.extend_from_slice(&object[start..cursor.position()]);
    }
    body.push(b'}');
    Ok(())
}

fn text<'a>(cursor: &mut Cursor<'a>) -> Result<Cow<'a, str>> {
    Ok(cursor.string()?.unwrap_or_default().text())
}

/// Unlike the rest of the header, a key must not be guessed: it could be that of another object.
fn key_part<'a>(cursor: &mut Cursor<'a>, field: &str) -> Result<Cow<'a, str>> {
    let mut before = *cursor;
    match cursor.string()? {
        Some(part) => Ok(part.text()),
        None if before.skip_value()? == b"null" => Ok(Cow::default()),
        None => Err(unreadable_key(field)),
    }
}

/// Steps through a map of strings. Like Go, it reads `null` as the empty string.
fn each_pair<'a>(
    cursor: &mut Cursor<'a>,
    mut visit: impl FnMut(Quoted<'a>, Quoted<'a>),
) -> Result<()> {
    if !cursor.enter(b'{') {
        return cursor.skip_value().map(|_| ());
    }
    while let Some(key) = cursor.next_key()? {
        let mut before = *cursor;
        match cursor.string()? {
            Some(value) => visit(key, value),
            None if before.skip_value()? == b"null" => visit(key, Quoted::default()),
            None => {}
        }
    }
    Ok(())
}

fn read_owner<'a>(cursor: &mut Cursor<'a>, scratch: &mut Vec<u8>) -> Result<Option<Owner<'a>>> {
    if !cursor.enter(b'{') {
        return cursor.skip_value().map(|_| None);
    }
    let mut owner = Owner::default();
    while let Some(key) = cursor.next_key()? {
        match key.bytes(scratch) {
            b"apiVersion" => owner.api_version = text(cursor)?,
            b"kind" => owner.kind = text(cursor)?,
            b"name" => owner.name = text(cursor)?,
            b"uid" => owner.uid = text(cursor)?,
            b"controller" => owner.controller = cursor.skip_value()? == b"true",
            _ => _ = cursor.skip_value()?,
        }
    }
    Ok(Some(owner))
}
