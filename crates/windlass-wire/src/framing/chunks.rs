use std::collections::VecDeque;

use bytes::Bytes;

use crate::MAX_FRAME_BYTES;
use crate::error::{Error, Result};

/// A buffer that has grown past this is freed after use, so that one large object does not cost
/// memory for the life of a watch.
pub(crate) const KEPT_CAPACITY: usize = 64 << 10;

/// The unread part of a response.
///
/// A frame that lies within one chunk is lent from there. Only one that straddles chunks is copied,
/// and just as far as it reaches, so the next frame is in place again.
#[derive(Default)]
pub(super) struct Chunks {
    /// The chunk that is being read, of which `offset` bytes are used up.
    current: Bytes,
    offset: usize,
    waiting: VecDeque<Bytes>,
    /// The start of a frame that began in an earlier chunk.
    joined: Vec<u8>,
    /// The length of the frame that `taken` lends. It is dropped when reading goes on.
    taken: usize,
}

impl Chunks {
    pub(super) fn push(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.waiting.push_back(chunk);
        }
    }

    /// Whether everything that was pushed has been taken.
    pub(super) fn is_empty(&self) -> bool {
        let unread = self.joined.len() + self.current.len() - self.offset;
        unread == self.taken && self.waiting.is_empty()
    }

    /// The next `length` bytes, if they have arrived. They stay unread.
    pub(super) fn peek(&mut self, length: usize) -> Result<Option<&[u8]>> {
        check_size(length)?;
        self.drop_taken();
        while self.front().len() < length {
            if !self.join(length - self.joined.len()) {
                return Ok(None);
            }
        }
        Ok(Some(&self.front()[..length]))
    }

    /// Takes the next `length` bytes as a frame, if they have arrived. No more than that may have
    /// been peeked at.
    pub(super) fn take(&mut self, length: usize) -> Result<bool> {
        let arrived = self.peek(length)?.is_some();
        self.taken = if arrived { length } else { 0 };
        Ok(arrived)
    }

    /// Takes a frame if its end has arrived. `find_end` sees each byte once, even over several
    /// calls, and gives the length of the frame's part of a piece if the frame ends there.
    pub(super) fn take_until(
        &mut self,
        mut find_end: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<bool> {
        self.drop_taken();
        while !self.piece().is_empty() {
            let end = find_end(self.piece());
            let length = end.unwrap_or(self.piece().len());
            let total = self.joined.len() + length;
            check_size(total)?;
            if end.is_none() || !self.joined.is_empty() {
                self.join(length);
            }
            if end.is_some() {
                self.taken = total;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The frame that was taken last.
    pub(super) fn taken(&self) -> &[u8] {
        &self.front()[..self.taken]
    }

    /// Drops bytes up to the first that is `wanted`, and gives that one, which stays unread.
    pub(super) fn skip_to(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.drop_taken();
        loop {
            let byte = *self.piece().first()?;
            if wanted(byte) {
                return Some(byte);
            }
            self.advance(1);
        }
    }

    fn drop_taken(&mut self) {
        let taken = std::mem::take(&mut self.taken);
        if self.joined.is_empty() {
            self.advance(taken);
        } else if taken > 0 {
            self.joined.clear();
            self.joined.shrink_to(KEPT_CAPACITY);
        }
        self.advance(0);
    }

    /// The unread bytes that lie together.
    fn front(&self) -> &[u8] {
        if self.joined.is_empty() { self.piece() } else { &self.joined }
    }

    fn piece(&self) -> &[u8] {
        &self.current[self.offset..]
    }

    /// Moves up to `limit` bytes to `joined`. False if there are none.
    fn join(&mut self, limit: usize) -> bool {
        let piece = &self.current[self.offset..];
        let length = piece.len().min(limit);
        self.joined.extend_from_slice(&piece[..length]);
        self.advance(length);
        length > 0
    }

    /// Lets go of a chunk as soon as it is used up, so that the connection can reuse its buffer.
    fn advance(&mut self, length: usize) {
        self.offset += length;
        if self.offset == self.current.len() {
            self.current = self.waiting.pop_front().unwrap_or_default();
            self.offset = 0;
        }
    }
}

fn check_size(length: usize) -> Result<()> {
    if length > MAX_FRAME_BYTES {
        let limit = MAX_FRAME_BYTES >> 20;
        return Err(Error::new(format!("an object is larger than the limit of {limit} MiB")));
    }
    Ok(())
}
