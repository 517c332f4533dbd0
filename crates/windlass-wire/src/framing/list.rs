use bytes::Bytes;

use super::chunks::Chunks;
use super::json_list::JsonList;
use super::protobuf_list::ProtobufList;
use crate::Encoding;
use crate::error::{Error, Result};

/// Cuts the body of a list into its items, holding no more than one of them at a time.
///
/// After each [`push`](Self::push), call [`next_item`](Self::next_item) until it gives `None`.
/// After an error, drop the decoder and the response.
pub struct ListDecoder {
    chunks: Chunks,
    parser: Parser,
    meta: ListMeta,
}

enum Parser {
    Json(JsonList),
    Protobuf(ProtobufList),
}

/// What a list says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListMeta {
    /// The version from which to watch.
    pub resource_version: String,
    /// The token for the next page, if there is one. Never empty.
    pub continue_token: Option<String>,
}

impl ListMeta {
    pub(super) fn new(resource_version: &str, token: &str) -> Self {
        let continue_token = (!token.is_empty()).then(|| token.into());
        Self { resource_version: resource_version.into(), continue_token }
    }
}

impl ListDecoder {
    /// A decoder for one response.
    pub fn new(encoding: Encoding) -> Self {
        let parser = match encoding {
            Encoding::Json => Parser::Json(JsonList::default()),
            Encoding::Protobuf => Parser::Protobuf(ProtobufList::default()),
        };
        Self { chunks: Chunks::default(), parser, meta: ListMeta::default() }
    }

    /// Adds the next chunk of the body.
    pub fn push(&mut self, chunk: Bytes) {
        self.chunks.push(chunk);
    }

    /// The next item as JSON text or a bare protobuf message, or `None` until more of the body has
    /// been pushed.
    pub fn next_item(&mut self) -> Result<Option<&[u8]>> {
        match &mut self.parser {
            Parser::Json(parser) => parser.next_item(&mut self.chunks, &mut self.meta),
            Parser::Protobuf(parser) => parser.next_item(&mut self.chunks, &mut self.meta),
        }
    }

    /// Checks, once the body has ended and all items are read, that it was a whole list.
    pub fn finish(mut self) -> Result<ListMeta> {
        if self.next_item()?.is_some() {
            return Err(Error::new("the list was finished before all its items were read"));
        }
        let complete = match &self.parser {
            Parser::Json(parser) => parser.is_complete(),
            Parser::Protobuf(parser) => parser.is_complete(),
        };
        if complete && self.chunks.is_empty() {
            Ok(self.meta)
        } else {
            Err(Error::new("the list is truncated"))
        }
    }
}

/// To take a `Status` or a lone object for an empty list would empty a cache.
pub(super) fn not_a_list() -> Error {
    Error::new("the response is not a list")
}
