use super::{Quoted, ValueEnd, is_space, malformed};
use crate::error::Result;

/// A position in JSON text that is all there. It checks only the parts that it steps through.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    text: &'a [u8],
    position: usize,
    /// An object or list has just been entered, so no comma is due.
    at_first: bool,
    member_start: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { text, position: 0, at_first: false, member_start: 0 }
    }

    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// Where the key that was read last begins.
    pub(crate) fn member_start(&self) -> usize {
        self.member_start
    }

    /// Steps into the next value if it starts with `bracket`.
    #[inline]
    pub(crate) fn enter(&mut self, bracket: u8) -> bool {
        self.at_first = self.eat(bracket);
        self.at_first
    }

    /// Moves to the value of the next member, or out of the object.
    #[inline]
    pub(crate) fn next_key(&mut self) -> Result<Option<Quoted<'a>>> {
        if !self.next_part(b'}')? {
            return Ok(None);
        }
        self.member_start = self.position;
        match self.string()? {
            Some(key) if self.eat(b':') => Ok(Some(key)),
            _ => Err(malformed()),
        }
    }

    /// Moves to the next element, or out of the list.
    pub(crate) fn next_element(&mut self) -> Result<bool> {
        self.next_part(b']')
    }

    /// Passes over the next value, and gives it if it is a string.
    #[inline]
    pub(crate) fn string(&mut self) -> Result<Option<Quoted<'a>>> {
        Ok(match self.skip_value()? {
            [b'"', content @ .., b'"'] => Some(Quoted::new(content)),
            _ => None,
        })
    }

    /// Passes over the next value, and gives its text.
    #[inline]
    pub(crate) fn skip_value(&mut self) -> Result<&'a [u8]> {
        let first = self.peek().ok_or_else(malformed)?;
        let rest = &self.text[self.position..];
        let length = ValueEnd::new(first).feed(rest).filter(|&n| n > 0).ok_or_else(malformed)?;
        self.position += length;
        Ok(&rest[..length])
    }

    #[inline]
    fn next_part(&mut self, close: u8) -> Result<bool> {
        let at_first = std::mem::take(&mut self.at_first);
        if self.eat(close) {
            Ok(false)
        } else if (at_first || self.eat(b',')) && self.peek().is_some() {
            Ok(true)
        } else {
            Err(malformed())
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    /// Moves to the next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.get(self.position)?;
            if !is_space(byte) {
                return Some(byte);
            }
            self.position += 1;
        }
    }
}
