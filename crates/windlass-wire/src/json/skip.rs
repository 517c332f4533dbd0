//! Finds where a JSON value ends, even if it arrives in pieces. It does not validate the value.

use memchr::memchr2;

pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// The search for the end of one value.
pub(crate) struct ValueEnd {
    kind: Kind,
    in_string: bool,
    /// The last byte was a backslash in a string.
    escaped: bool,
    depth: usize,
}

#[derive(Clone, Copy)]
enum Kind {
    String,
    /// Only brackets of the value's own sort are counted: the others balance between them.
    Nested {
        open: u8,
        close: u8,
    },
    /// A number, `true`, `false` or `null`.
    Word,
}

impl ValueEnd {
    /// Starts a search at the first byte of a value, which is to be fed as well.
    #[inline]
    pub(crate) fn new(first: u8) -> Self {
        let kind = match first {
            b'"' => Kind::String,
            b'{' => Kind::Nested { open: b'{', close: b'}' },
            b'[' => Kind::Nested { open: b'[', close: b']' },
            _ => Kind::Word,
        };
        Self { kind, in_string: false, escaped: false, depth: 0 }
    }

    /// Takes the next piece, and gives the length of the value's part of it if the value ends.
    #[inline]
    pub(crate) fn feed(&mut self, piece: &[u8]) -> Option<usize> {
        match self.kind {
            Kind::String => self.string_end(piece),
            Kind::Nested { open, close } => self.nested_end(piece, open, close),
            Kind::Word => {
                piece.iter().position(|&b| matches!(b, b',' | b'}' | b']') || is_space(b))
            }
        }
    }

    fn string_end(&mut self, piece: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < piece.len() {
            if !self.in_string || self.escaped {
                (self.in_string, self.escaped) = (true, false);
            } else {
                at += memchr2(b'"', b'\\', &piece[at..])?;
                if piece[at] == b'"' {
                    return Some(at + 1);
                }
                self.escaped = true;
            }
            at += 1;
        }
        None
    }

    /// managedFields has a quote or a bracket every few bytes, which is too dense for memchr. So
    /// this takes eight bytes a step, and looks at single ones only where it must.
    fn nested_end(&mut self, piece: &[u8], open: u8, close: u8) -> Option<usize> {
        let (words, tail) = piece.as_chunks::<8>();
        for (index, bytes) in words.iter().enumerate() {
            if !self.pass_word(u64::from_le_bytes(*bytes), open, close)
                && let Some(length) = self.pass_bytes(bytes, open, close)
            {
                return Some(index * 8 + length);
            }
        }
        self.pass_bytes(tail, open, close).map(|length| words.len() * 8 + length)
    }

    /// Declines a word that has an escape, or in which the value might end.
    #[inline(always)]
    fn pass_word(&mut self, word: u64, open: u8, close: u8) -> bool {
        if self.escaped || lanes_equal(word, b'\\') != 0 {
            return false;
        }
        // Multiplying by ONES makes each lane the sum of the lanes up to it. An odd number of
        // quotes so far means that the lane is in a string.
        let quotes = lanes_equal(word, b'"') + u64::from(self.in_string);
        let in_string = quotes.wrapping_mul(ONES) & ONES;
        let count =
            |byte| ((lanes_equal(word, byte) & !in_string).wrapping_mul(ONES) >> 56) as usize;
        let closed = count(close);
        if closed >= self.depth {
            return false;
        }
        self.depth = self.depth + count(open) - closed;
        self.in_string = in_string >> 56 != 0;
        true
    }

    #[inline(always)]
    fn pass_bytes(&mut self, bytes: &[u8], open: u8, close: u8) -> Option<usize> {
        for (index, &byte) in bytes.iter().enumerate() {
            if self.escaped {
                self.escaped = false;
            } else if byte == b'"' {
                self.in_string = !self.in_string;
            } else if self.in_string {
                self.escaped = byte == b'\\';
            } else if byte == open {
                self.depth += 1;
            } else if byte == close {
                self.depth -= 1;
                if self.depth == 0 {
                    return Some(index + 1);
                }
            }
        }
        None
    }
}

/// A 1 in each of the eight one-byte lanes.
const ONES: u64 = u64::from_le_bytes([1; 8]);

/// 1 in each lane of `word` that equals `byte`, and 0 in the others.
#[inline(always)]
fn lanes_equal(word: u64, byte: u8) -> u64 {
    const LOW_BITS: u64 = ONES * 0x7f;
    let difference = word ^ (ONES * u64::from(byte));
    let nonzero = ((difference & LOW_BITS) + LOW_BITS) | difference;
    (!nonzero >> 7) & ONES
}
