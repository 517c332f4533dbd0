//! A protobuf list is an envelope whose object has the list's metadata as field 1 and its items as
//! field 2. The envelope and that object are entered as they arrive; all else is taken whole.

use super::chunks::Chunks;
use super::list::{ListMeta, not_a_list};
use crate::error::{Error, Result};
use crate::protobuf::{MAGIC, last_bytes, missing_magic, text, varint};

#[derive(Default)]
pub(super) struct ProtobufList {
    stage: Stage,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Magic,
    BeforeList,
    InList {
        remaining: u64,
    },
    AfterList,
}

/// The tag of a record, and the length if it has one.
struct Head {
    /// `None` for a record that has no length.
    number: Option<u64>,
    size: usize,
    content_size: u64,
}

impl ProtobufList {
    pub(super) fn is_complete(&self) -> bool {
        matches!(self.stage, Stage::AfterList)
    }

    pub(super) fn next_item<'a>(
        &mut self,
        chunks: &'a mut Chunks,
        meta: &mut ListMeta,
    ) -> Result<Option<&'a [u8]>> {
        if let Stage::Magic = self.stage {
            if !chunks.take(MAGIC.len())? {
                return Ok(None);
            }
            if chunks.taken() != MAGIC {
                return Err(missing_magic());
            }
            self.stage = Stage::BeforeList;
        }
        while let Some(head) = peek_head(chunks)? {
            if let (Stage::BeforeList, Some(2)) = (self.stage, head.number) {
                chunks.take(head.size)?;
                self.stage = Stage::with_remaining(head.content_size);
                continue;
            }
            let size = head.content_size.saturating_add(head.size as u64);
            let stage = self.stage;
            if matches!(stage, Stage::InList { remaining } if size > remaining) {
                return Err(malformed());
            }
            if !chunks.take(size.try_into().unwrap_or(usize::MAX))? {
                break;
            }
            if let Stage::InList { remaining } = stage {
                self.stage = Stage::with_remaining(remaining - size);
            }
            match (stage, head.number) {
                (Stage::InList { .. }, Some(2)) => return Ok(Some(&chunks.taken()[head.size..])),
                (Stage::InList { .. }, Some(1)) => {
                    let [_, version, token] = last_bytes(&chunks.taken()[head.size..])?;
                    *meta = ListMeta::new(&text(version), &text(token));
                }
                (Stage::BeforeList, Some(1)) => {
                    let [_, kind] = last_bytes(&chunks.taken()[head.size..])?;
                    if !kind.ends_with(b"List") {
                        return Err(not_a_list());
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Stage {
    fn with_remaining(remaining: u64) -> Self {
        if remaining == 0 { Self::AfterList } else { Self::InList { remaining } }
    }
}

/// Peeks byte by byte, because a peek must not reach past the record.
fn peek_head(chunks: &mut Chunks) -> Result<Option<Head>> {
    const TWO_VARINTS: usize = 20;
    for size in 2..=TWO_VARINTS {
        let Some(bytes) = chunks.peek(size)? else { return Ok(None) };
        let Some((tag, rest)) = varint(bytes) else { continue };
        let (number, content_size) = match (tag & 7, varint(rest)) {
            (2, Some((length, _))) => (Some(tag >> 3), length),
            (0, Some(_)) => (None, 0),
            (0 | 2, None) => continue,
            (1, _) => (None, 8 - rest.len() as u64),
            (5, _) => (None, 4 - rest.len() as u64),
            _ => break,
        };
        return Ok(Some(Head { number, size, content_size }));
    }
    Err(malformed())
}

fn malformed() -> Error {
    Error::new("the protobuf list is malformed")
}
