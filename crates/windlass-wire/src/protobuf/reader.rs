//! Reads the records of a message, knowing nothing of their meaning.

use std::borrow::Cow;

use crate::error::{Error, Result};

/// One field of a message, or one element of a repeated field.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) number: u64,
    pub(crate) payload: Payload<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Varint(u64),
    Fixed(u64),
    Bytes(&'a [u8]),
}

impl Payload<'_> {
    #[inline]
    pub(crate) fn is_zero(self) -> bool {
        matches!(self, Self::Bytes([]) | Self::Varint(0) | Self::Fixed(0))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub(crate) fn new(message: &'a [u8]) -> Self {
        Self { rest: message }
    }

    /// The records that have not been read.
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline(always)]
    pub(crate) fn next_record(&mut self) -> Result<Option<Record<'a>>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        self.record().map(Some).ok_or_else(malformed)
    }

    /// Passes over the records of field `number` that come next, and counts them.
    #[inline]
    pub(crate) fn skip_run(&mut self, number: u64) -> Result<usize> {
        let mut count = 0;
        while varint(self.rest).is_some_and(|(tag, _)| tag >> 3 == number) {
            self.next_record()?;
            count += 1;
        }
        Ok(count)
    }

    #[inline(always)]
    fn record(&mut self) -> Option<Record<'a>> {
        let (tag, rest) = varint(self.rest)?;
        let (payload, rest) = if tag & 7 == 2 {
            let (length, rest) = varint(rest)?;
            let (bytes, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
            (Payload::Bytes(bytes), rest)
        } else if tag & 7 == 0 {
            varint(rest).map(|(value, rest)| (Payload::Varint(value), rest))?
        } else {
            std::hint::cold_path();
            let (bits, rest) = fixed(tag, rest)?;
            (Payload::Fixed(bits), rest)
        };
        self.rest = rest;
        Some(Record { number: tag >> 3, payload })
    }
}

/// Splits off a value of 64 or 32 bits. The wire types that remain, for groups, are obsolete.
#[inline(never)]
fn fixed(tag: u64, bytes: &[u8]) -> Option<(u64, &[u8])> {
    match tag & 7 {
        1 => bytes.split_first_chunk().map(|(bits, rest)| (u64::from_le_bytes(*bits), rest)),
        5 => bytes.split_first_chunk().map(|(bits, rest)| (u32::from_le_bytes(*bits).into(), rest)),
        _ => None,
    }
}

#[cold]
fn malformed() -> Error {
    Error::new("the protobuf message is truncated or malformed")
}

/// Splits a varint off the front. `None` if it is cut short or longer than ten bytes.
#[inline(always)]
pub(crate) fn varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    match *bytes {
        [low @ ..0x80, ref rest @ ..] => Some((low.into(), rest)),
        [low, high @ ..0x80, ref rest @ ..] => {
            Some((u64::from(low & 0x7f) | u64::from(high) << 7, rest))
        }
        _ => long_varint(bytes),
    }
}

fn long_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, &bytes[index + 1..]));
        }
    }
    None
}

pub(crate) fn write_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The bytes of fields 1 to `N`, each empty if the message lacks it.
#[inline]
pub(crate) fn last_bytes<const N: usize>(message: &[u8]) -> Result<[&[u8]; N]> {
    let mut fields = [&[][..]; N];
    let mut reader = Reader::new(message);
    while let Some(Record { number, payload }) = reader.next_record()? {
        if let (Payload::Bytes(bytes), true) = (payload, (1..=N as u64).contains(&number)) {
            fields[number as usize - 1] = bytes;
        }
    }
    Ok(fields)
}

/// A string field as the server would print it in JSON.
///
/// A Go string may hold any bytes, and Go's JSON has one U+FFFD for each that is not UTF-8.
#[inline]
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    #[cold]
    fn repair(bytes: &[u8]) -> String {
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
        }
        text
    }
    str::from_utf8(bytes).map_or_else(|_| repair(bytes).into(), Cow::Borrowed)
}
