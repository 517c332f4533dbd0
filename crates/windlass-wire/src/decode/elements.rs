//! Steps through lists for serde.

use serde::de::{DeserializeSeed, Expected, SeqAccess, Visitor};

use super::node::{Node, Value};
use super::probe::Shape;
use crate::error::{Error, Result, Step};
use crate::protobuf::Reader;
use crate::protobuf::table::Form;

pub(super) struct Elements<'de> {
    form: &'static Form,
    reader: Reader<'de>,
    count: u32,
    read: u32,
    element: Node<'de>,
}

impl<'de> Elements<'de> {
    /// Shows the elements of `node` to a visitor.
    #[inline]
    pub(super) fn visit<V: Visitor<'de>>(node: &Node<'de>, visitor: V) -> Result<V::Value> {
        let mut elements = Self::new(node, &visitor)?;
        visitor.visit_seq(&mut elements)
    }

    /// Like [`visit`](Self::visit), for a visitor that stops after `length` elements.
    pub(super) fn visit_tuple<V: Visitor<'de>>(
        node: &Node<'de>,
        length: usize,
        visitor: V,
    ) -> Result<V::Value> {
        match node.value {
            Value::List { count, .. } if count as usize == length => Self::visit(node, visitor),
            _ => Err(node.mismatch(Shape::Any, &visitor)),
        }
    }

    fn new(node: &Node<'de>, expected: &dyn Expected) -> Result<Self> {
        let (form, records, count, first) = match node.value {
            Value::List { form, records, count } => (form, records, count, Value::Null),
            Value::Probe(probe) => {
                probe.enter_list(expected)?;
                (&Form::Text, &[][..], 1, Value::Probe(probe))
            }
            _ => return Err(node.mismatch(Shape::List, expected)),
        };
        let element = Node { value: first, place: node.place.inside()? };
        Ok(Self { form, reader: Reader::new(records), count, read: 0, element })
    }

    /// Moves `element` on, if there is another. A probe has no records, and is its own element.
    fn advance(&mut self) -> Result<bool> {
        let more = self.read < self.count;
        if self.element.place.is_traced() {
            self.element.place.trace(more.then_some(Step::Index(self.read as usize)));
        }
        if !more {
            return Ok(false);
        }
        self.read += 1;
        if let Some(record) = self.reader.next_record()? {
            self.element.read(self.form, record.payload)?;
        }
        Ok(true)
    }
}

impl<'de> SeqAccess<'de> for Elements<'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if self.advance()? { seed.deserialize(&self.element).map(Some) } else { Ok(None) }
    }

    /// Exact, so that a `Vec` is allocated once and has no spare room.
    fn size_hint(&self) -> Option<usize> {
        Some((self.count - self.read) as usize)
    }
}
