//! Steps through objects, maps and lists for serde.
//!
//! One type serves all objects and maps, and one all lists, because serde compiles a visitor anew
//! for each type that it is handed. Their generic methods only pass on what `advance` has found.

use serde::de::{DeserializeSeed, Expected, MapAccess, SeqAccess};
use smallvec::SmallVec;

use super::node::{Node, Place, Root, Value};
use super::probe::Shape;
use crate::error::{Cause, Error, Result, Step};
use crate::protobuf::table::{Form, Message, Rule};
use crate::protobuf::{Payload, Reader, Record};

/// The keys and values of an object or a map.
pub(super) struct Entries<'de> {
    source: Source<'de>,
    /// The message that is being read, which may be an inlined one.
    fields: Fields<'de>,
    /// The messages that it is inlined in.
    suspended: SmallVec<[Fields<'de>; 1]>,
    place: Place,
    key: Value<'de>,
    pub(super) value: Value<'de>,
}

#[derive(Clone, Copy)]
enum Source<'de> {
    Fields,
    /// The records of `fields` are the entries of a map.
    Map(&'static Form),
    /// `apiVersion` and `kind` come first, then the fields.
    ApiVersion(&'de Root<'de>),
    Kind(&'de Root<'de>),
    /// `key` and `value` are set already, and nothing follows.
    Preset,
}

#[derive(Clone, Copy)]
struct Fields<'de> {
    message: &'static Message,
    reader: Reader<'de>,
    /// Bit `n - 1` is set once field `n` has been read.
    seen: u64,
}

static NO_FIELDS: Message = Message { name: "", fields: &[], nullable: 0 };

impl<'de> Entries<'de> {
    #[inline]
    pub(super) fn of_message(message: &'static Message, records: &'de [u8], place: Place) -> Self {
        Self {
            source: Source::Fields,
            fields: Fields { message, reader: Reader::new(records), seen: 0 },
            suspended: SmallVec::new(),
            place,
            key: Value::Null,
            value: Value::Null,
        }
    }

    /// Turns entries that are empty so far into those of `node`.
    fn open(&mut self, node: &Node<'de>, shape: Shape, expected: &dyn Expected) -> Result<()> {
        let (source, message, records) = match node.value {
            Value::Object { message, records } => (Source::Fields, message, records),
            Value::Map { form, records } => (Source::Map(form), &NO_FIELDS, records),
            Value::Root(root) => (Source::ApiVersion(root), root.message, root.object),
            Value::Probe(probe) => {
                self.key = Value::Name(probe.enter_object(shape, expected)?);
                self.value = node.value;
                (Source::Preset, &NO_FIELDS, &[][..])
            }
            _ => return Err(node.mismatch(shape, expected)),
        };
        self.source = source;
        self.fields = Fields { message, reader: Reader::new(records), seen: 0 };
        self.place = node.place.inside()?;
        Ok(())
    }

    /// Lends the entries of `node` to `visit`, so that they are never moved.
    #[inline(always)]
    pub(super) fn visit<V: serde::de::Visitor<'de>>(
        node: &Node<'de>,
        shape: Shape,
        visitor: V,
    ) -> Result<V::Value> {
        let mut entries = Self::of_message(&NO_FIELDS, &[], node.place);
        entries.open(node, shape, &visitor)?;
        visitor.visit_map(&mut entries)
    }

    /// Moves `key` and `value` to the next entry, if there is one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        match self.source {
            Source::Fields => return self.advance_in_message(),
            Source::Map(form) => return self.advance_in_map(form),
            Source::ApiVersion(root) => {
                (self.key, self.value) = (Value::Name("apiVersion"), Value::Name(root.api_version));
                self.source = Source::Kind(root);
            }
            Source::Kind(root) => {
                (self.key, self.value) = (Value::Name("kind"), Value::Name(root.kind));
                self.source = Source::Fields;
            }
            Source::Preset => self.source = Source::Fields,
        }
        Ok(true)
    }

    #[inline(always)]
    fn advance_in_message(&mut self) -> Result<bool> {
        loop {
            let fields = &mut self.fields;
            let from_here = fields.reader.rest();
            let Some(Record { number, payload }) = fields.reader.next_record()? else {
                let nulls = fields.message.nullable & !fields.seen;
                if nulls != 0 {
                    let index = nulls.trailing_zeros();
                    fields.seen |= 1 << index;
                    self.key = Value::Name(fields.message.fields[index as usize].name);
                    self.value = Value::Null;
                    return Ok(true);
                }
                let Some(outer) = self.suspended.pop() else { return Ok(false) };
                self.fields = outer;
                continue;
            };
            let Some(field) = fields.message.numbered(number) else {
                if self.place.strict {
                    return Err(Cause::UnknownField.into());
                }
                continue;
            };
            let in_field = |error: Error| error.within(Step::Key(field.name.into()));
            let bit = 1 << (number - 1);
            if fields.seen & bit != 0 {
                // Protobuf allows it, but Go never does it, and serde could not merge the parts.
                return Err(in_field(Error::new("the protobuf field is split or repeated")));
            }
            fields.seen |= bit;

            let form = &field.form;
            self.value = match (field.rule, payload) {
                (Rule::OmitZero, Payload::Bytes([]) | Payload::Varint(0) | Payload::Fixed64(0)) => {
                    continue;
                }
                (Rule::List | Rule::Map, _) => {
                    let count = 1 + fields.reader.skip_run(number).map_err(in_field)? as u32;
                    let records = &from_here[..from_here.len() - fields.reader.rest().len()];
                    match field.rule {
                        Rule::List => Value::List { form, records, count },
                        _ => Value::Map { form, records },
                    }
                }
                (Rule::Inline, _) => {
                    if let Value::Object { message, records } =
                        Value::read(form, payload, self.place)?
                    {
                        self.suspended.push(*fields);
                        *fields = Fields { message, reader: Reader::new(records), seen: 0 };
                    }
                    continue;
                }
                _ => Value::read(form, payload, self.place).map_err(in_field)?,
            };
            self.key = Value::Name(field.name);
            return Ok(true);
        }
    }

    fn advance_in_map(&mut self, form: &Form) -> Result<bool> {
        let Some(entry) = self.fields.reader.next_record()? else { return Ok(false) };
        let Payload::Bytes(entry) = entry.payload else {
            return Err(Error::new("the protobuf map entry has the wrong wire type"));
        };
        // Go leaves out the value only if it is a nil slice of bytes.
        let (mut key, mut value) = (&[][..], Payload::Bytes(&[]));
        let mut reader = Reader::new(entry);
        while let Some(record) = reader.next_record()? {
            match (record.number, record.payload) {
                (1, Payload::Bytes(bytes)) => key = bytes,
                (2, payload) => value = payload,
                _ => {}
            }
        }
        self.key = Value::Text(key);
        self.value = Value::read(form, value, self.place).map_err(|error| self.locate(error))?;
        Ok(true)
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        error.within(Step::Key(self.key.text().unwrap_or_default().into_owned().into()))
    }
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        if !self.advance()? {
            return Ok(None);
        }
        match seed.deserialize(Node { value: self.key, place: self.place }) {
            Ok(key) => Ok(Some(key)),
            Err(error) => Err(self.locate(error)),
        }
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let value = seed.deserialize(Node { value: self.value, place: self.place });
        value.map_err(|error| self.locate(error))
    }
}

/// The elements of a list.
pub(super) struct Elements<'de> {
    form: &'static Form,
    reader: Reader<'de>,
    count: u32,
    read: u32,
    element: Node<'de>,
}

impl<'de> Elements<'de> {
    pub(super) fn new(node: &Node<'de>, expected: &dyn Expected) -> Result<Self> {
        let (form, records, count) = match node.value {
            Value::List { form, records, count } => (form, records, count),
            Value::Probe(probe) => {
                probe.enter_list(expected)?;
                (&Form::Text, &[][..], 1)
            }
            _ => return Err(node.mismatch(Shape::List, expected)),
        };
        let element = Node { value: node.value, place: node.place.inside()? };
        Ok(Self { form, reader: Reader::new(records), count, read: 0, element })
    }

    /// Moves `element` on, if there is another. A probe has no records, and is its own element.
    fn advance(&mut self) -> Result<bool> {
        if self.is_finished() {
            return Ok(false);
        }
        self.read += 1;
        if let Some(Record { payload, .. }) = self.reader.next_record()? {
            let value = Value::read(self.form, payload, self.element.place);
            self.element.value = value.map_err(|error| self.locate(error))?;
        }
        Ok(true)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.read == self.count
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        error.within(Step::Index(self.read as usize - 1))
    }
}

impl<'de> SeqAccess<'de> for Elements<'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if !self.advance()? {
            return Ok(None);
        }
        match seed.deserialize(self.element) {
            Ok(element) => Ok(Some(element)),
            Err(error) => Err(self.locate(error)),
        }
    }

    /// Exact, so that a `Vec` is allocated once and has no spare room.
    fn size_hint(&self) -> Option<usize> {
        Some((self.count - self.read) as usize)
    }
}
