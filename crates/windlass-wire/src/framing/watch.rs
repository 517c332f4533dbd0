use bytes::Bytes;
use memchr::memchr;

use super::chunks::Chunks;
use crate::error::{Error, Result};
use crate::json::{self, Cursor};
use crate::protobuf::last_bytes;
use crate::{Encoding, Envelope};

/// Cuts the body of a watch into events.
///
/// After each [`push`](Self::push), call [`next_event`](Self::next_event) until it gives `None`.
/// After an error, drop the decoder and the response.
pub struct WatchDecoder {
    encoding: Encoding,
    chunks: Chunks,
}

/// One event of a watch.
#[derive(Clone, Copy)]
pub struct WatchEvent<'a> {
    /// What happened.
    pub event_type: EventType,
    /// JSON text or a bare protobuf message. For [`EventType::Error`] it is a `Status`.
    pub object: &'a [u8],
}

/// What a [`WatchEvent`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// The object was created, or has begun to match the selector.
    Added,
    /// The object was changed.
    Modified,
    /// The object was deleted, or has ceased to match the selector.
    Deleted,
    /// The watch has reached the object's resourceVersion. The object is empty otherwise.
    Bookmark,
    /// The watch has failed.
    Error,
}

impl WatchDecoder {
    /// A decoder for one response.
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, chunks: Chunks::default() }
    }

    /// Adds the next chunk of the body.
    pub fn push(&mut self, chunk: Bytes) {
        self.chunks.push(chunk);
    }

    /// The next event, or `None` until more of the body has been pushed.
    pub fn next_event(&mut self) -> Result<Option<WatchEvent<'_>>> {
        match self.encoding {
            Encoding::Json => self.next_line()?.map(json_event),
            Encoding::Protobuf => self.next_frame()?.map(protobuf_event),
        }
        .transpose()
    }

    /// Checks, once the body has ended and all events are read, that it did not end within one.
    pub fn finish(&self) -> Result<()> {
        if self.chunks.is_empty() {
            Ok(())
        } else {
            Err(Error::new("the watch ended in the middle of an event"))
        }
    }

    fn next_line(&mut self) -> Result<Option<&[u8]>> {
        while self.chunks.take_until(|piece| memchr(b'\n', piece).map(|at| at + 1))? {
            if !self.chunks.taken().trim_ascii().is_empty() {
                return Ok(Some(self.chunks.taken().trim_ascii()));
            }
        }
        Ok(None)
    }

    fn next_frame(&mut self) -> Result<Option<&[u8]>> {
        const PREFIX: usize = 4;
        // Once a longer peek has begun to gather the frame, this one sees the start of that.
        let Some(&prefix) = self.chunks.peek(PREFIX)?.and_then(<[u8]>::first_chunk) else {
            return Ok(None);
        };
        let length = PREFIX.saturating_add(u32::from_be_bytes(prefix) as usize);
        Ok(self.chunks.take(length)?.then(|| &self.chunks.taken()[PREFIX..]))
    }
}

fn protobuf_event(frame: &[u8]) -> Result<WatchEvent<'_>> {
    let [event_type, raw_extension] = last_bytes(frame)?;
    let [body] = last_bytes(raw_extension)?;
    Ok(WatchEvent { event_type: parse_type(event_type)?, object: Envelope::open(body)?.object })
}

fn json_event(line: &[u8]) -> Result<WatchEvent<'_>> {
    let mut cursor = Cursor::new(line);
    if !cursor.enter(b'{') {
        return Err(json::malformed());
    }
    let (mut event_type, mut object) = (None, None);
    while let Some(key) = cursor.next_key()? {
        match &*key.text() {
            "type" => {
                let name = cursor.string()?.unwrap_or_default().text();
                event_type = Some(parse_type(name.as_bytes())?);
            }
            "object" => {
                // An event has two members, so the second one ends where the line does. Every
                // server sends the object second, which saves passing over it.
                if let (Some(event_type), [object @ .., b'}']) =
                    (event_type, &line[cursor.position()..])
                    && let object @ [b'{', .., b'}'] = object.trim_ascii()
                {
                    return Ok(WatchEvent { event_type, object });
                }
                object = Some(cursor.skip_value()?);
            }
            _ => _ = cursor.skip_value()?,
        }
    }
    match (event_type, object) {
        (Some(event_type), Some(object @ [b'{', ..])) => Ok(WatchEvent { event_type, object }),
        _ => Err(Error::new("a watch event lacks its type or its object")),
    }
}

fn parse_type(name: &[u8]) -> Result<EventType> {
    match name {
        b"ADDED" => Ok(EventType::Added),
        b"MODIFIED" => Ok(EventType::Modified),
        b"DELETED" => Ok(EventType::Deleted),
        b"BOOKMARK" => Ok(EventType::Bookmark),
        b"ERROR" => Ok(EventType::Error),
        _ => Err(Error::new("a watch event has an unknown type")),
    }
}
