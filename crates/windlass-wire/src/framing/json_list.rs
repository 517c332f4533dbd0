//! A JSON list is an object with `items` and `metadata`, in either order. The object and `items`
//! are entered as they arrive; each key, item and other value is taken whole.

use serde::Deserialize;

use super::chunks::Chunks;
use super::list::{ListMeta, not_a_list};
use crate::error::Result;
use crate::json::{self, ValueEnd, is_space, malformed};

#[derive(Default)]
pub(super) struct JsonList {
    next: Next,
    /// The search for the end of the key or value that `next` names, once it has begun.
    value: Option<ValueEnd>,
    has_items: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Start,
    Key,
    Colon(Member),
    Value(Member),
    AfterValue,
    FirstItem,
    Item,
    AfterItem,
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
enum Member {
    Items,
    Metadata,
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: Option<String>,
    r#continue: Option<String>,
}

impl JsonList {
    pub(super) fn is_complete(&self) -> bool {
        self.next == Next::Nothing
    }

    pub(super) fn next_item<'a>(
        &mut self,
        chunks: &'a mut Chunks,
        meta: &mut ListMeta,
    ) -> Result<Option<&'a [u8]>> {
        loop {
            if let Some(end) = &mut self.value {
                if !chunks.take_until(|piece| end.feed(piece))? {
                    return Ok(None);
                }
                self.value = None;
                if let Next::FirstItem | Next::Item = self.next {
                    self.next = Next::AfterItem;
                    return Ok(Some(chunks.taken()));
                }
                self.next = self.after_value(chunks.taken(), meta)?;
            }
            let Some(byte) = chunks.skip_to(|byte| !is_space(byte)) else { return Ok(None) };
            match self.after_punctuation(byte)? {
                Some(next) => {
                    chunks.take(1)?;
                    self.next = next;
                }
                None => self.value = Some(ValueEnd::new(byte)),
            }
        }
    }

    /// `None` if the byte is the start of a key or value.
    fn after_punctuation(&mut self, byte: u8) -> Result<Option<Next>> {
        Ok(Some(match (self.next, byte) {
            (Next::Start, b'{') | (Next::AfterValue, b',') => Next::Key,
            (Next::Colon(member), b':') => Next::Value(member),
            (Next::Value(Member::Items), b'[') => Next::FirstItem,
            (Next::AfterItem, b',') => Next::Item,
            (Next::FirstItem | Next::AfterItem, b']') => Next::AfterValue,
            (Next::AfterValue, b'}') if self.has_items => Next::Nothing,
            (Next::Start, _) | (Next::AfterValue | Next::Key, b'}') => return Err(not_a_list()),
            (_, b',' | b':' | b'}' | b']') => return Err(malformed()),
            (Next::Key, b'"') | (Next::Value(_), _) | (Next::FirstItem | Next::Item, b'{') => {
                return Ok(None);
            }
            _ => return Err(malformed()),
        }))
    }

    fn after_value(&mut self, value: &[u8], meta: &mut ListMeta) -> Result<Next> {
        match self.next {
            Next::Key => {
                let member = match value {
                    br#""items""# => Member::Items,
                    br#""metadata""# => Member::Metadata,
                    _ => Member::Other,
                };
                self.has_items |= member == Member::Items;
                return Ok(Next::Colon(member));
            }
            Next::Value(Member::Metadata) => {
                let found = json::decode::<Option<Metadata>>(value)?.unwrap_or_default();
                let version = found.resource_version.unwrap_or_default();
                *meta = ListMeta::new(&version, &found.r#continue.unwrap_or_default());
            }
            // Go prints a nil slice as null.
            Next::Value(Member::Items) if value != b"null" => return Err(not_a_list()),
            _ => {}
        }
        Ok(Next::AfterValue)
    }
}
