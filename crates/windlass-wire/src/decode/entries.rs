//! Steps through objects and maps for serde.
//!
//! One type serves them all, because serde compiles a visitor anew for each type that it is handed.
//! Its generic methods only lend out what `advance` has found. The fields of a plain message are
//! nearly all that it reads, so every other case is kept out of line, in an `_otherwise` method.

use serde::de::{DeserializeSeed, Expected, MapAccess, Visitor};
use smallvec::SmallVec;

use super::node::{Node, Root, Value, wrong_wire_type};
use super::place::Place;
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
    key: Node<'de>,
    pub(super) value: Node<'de>,
}

#[derive(Clone, Copy)]
enum Source<'de> {
    Fields,
    /// The records of `fields` are the entries of a map.
    Map(&'static Form),
    /// `apiVersion` and `kind` come first, then the fields.
    ApiVersion(&'de Root<'de>),
    Kind(&'de Root<'de>),
    /// The one key on a probe's path. `value` is the probe.
    Probe(&'de str),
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
    pub(super) fn of_message(
        message: &'static Message,
        records: &'de [u8],
        place: Place<'de>,
    ) -> Self {
        Self {
            source: Source::Fields,
            fields: Fields { message, reader: Reader::new(records), seen: 0 },
            suspended: SmallVec::new(),
            key: Node { value: Value::Null, place },
            value: Node { value: Value::Null, place },
        }
    }

    /// Shows the entries of `node` to a visitor.
    #[inline]
    pub(super) fn visit<V: Visitor<'de>>(
        node: &Node<'de>,
        shape: &Shape,
        visitor: V,
    ) -> Result<V::Value> {
        let mut entries = Self::of_message(&NO_FIELDS, &[], Place::default());
        entries.open(node, shape, &visitor)?;
        visitor.visit_map(&mut entries)
    }

    fn open(&mut self, node: &Node<'de>, shape: &Shape, expected: &dyn Expected) -> Result<()> {
        self.value.place = node.place.inside()?;
        if let Value::Object { message, records } = node.value {
            (self.fields.message, self.fields.reader) = (message, Reader::new(records));
            return Ok(());
        }
        self.open_otherwise(node, shape, expected)
    }

    #[inline(never)]
    fn open_otherwise(
        &mut self,
        node: &Node<'de>,
        shape: &Shape,
        expected: &dyn Expected,
    ) -> Result<()> {
        let (source, message, records) = match node.value {
            Value::Map { form, records } => (Source::Map(form), &NO_FIELDS, records),
            Value::Root(root) => (Source::ApiVersion(root), root.message, root.object),
            Value::Probe(probe) => {
                self.value.value = node.value;
                (Source::Probe(probe.enter_object(*shape, expected)?), &NO_FIELDS, &[][..])
            }
            _ => return Err(node.mismatch(*shape, expected)),
        };
        self.source = source;
        self.fields = Fields { message, reader: Reader::new(records), seen: 0 };
        Ok(())
    }

    /// Moves `key` and `value` to the next entry, if there is one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        if let (Source::Fields, false) = (&self.source, self.value.place.is_traced()) {
            self.advance_in_message()
        } else {
            self.advance_otherwise()
        }
    }

    #[inline(never)]
    fn advance_otherwise(&mut self) -> Result<bool> {
        self.key.value = Value::Null;
        let outcome = self.advance_in_source();
        if self.value.place.is_traced() {
            let key = self.key.value.text();
            self.value.place.trace(key.map(|key| Step::Key(key.into_owned().into())));
        }
        outcome
    }

    fn advance_in_source(&mut self) -> Result<bool> {
        match self.source {
            Source::Fields => return self.advance_in_message(),
            Source::Map(form) => return self.advance_in_map(form),
            Source::ApiVersion(root) => {
                self.key.value = Value::Name("apiVersion");
                self.value.value = Value::Name(root.api_version);
                self.source = Source::Kind(root);
            }
            Source::Kind(root) => {
                self.key.value = Value::Name("kind");
                self.value.value = Value::Name(root.kind);
                self.source = Source::Fields;
            }
            Source::Probe(key) => {
                self.key.value = Value::Name(key);
                self.source = Source::Fields;
            }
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
                    self.key.value = Value::Name(fields.message.fields[index as usize].name);
                    self.value.value = Value::Null;
                    return Ok(true);
                }
                let Some(outer) = self.suspended.pop() else { return Ok(false) };
                self.fields = outer;
                continue;
            };
            let Some(field) = fields.message.numbered(number) else {
                if self.value.place.strict {
                    return Err(Cause::UnknownField.into());
                }
                continue;
            };
            let bit = 1 << (number - 1);
            if fields.seen & bit != 0 {
                // Protobuf allows it, but Go never does it, and serde could not merge the parts.
                self.key.value = Value::Name(field.name);
                return Err(Error::new("the protobuf field is split or repeated"));
            }
            fields.seen |= bit;
            if field.rule == Rule::OmitZero && payload.is_zero() {
                continue;
            }
            if let (Rule::Inline, Form::Object(message), Payload::Bytes(records)) =
                (field.rule, field.form, payload)
            {
                let inlined = Fields { message, reader: Reader::new(records), seen: 0 };
                self.suspended.push(std::mem::replace(fields, inlined));
                continue;
            }

            self.key.value = Value::Name(field.name);
            let form = &field.form;
            if let Rule::List | Rule::Map = field.rule {
                let count = 1 + fields.reader.skip_run(number)? as u32;
                let records = &from_here[..from_here.len() - fields.reader.rest().len()];
                self.value.value = match field.rule {
                    Rule::List => Value::List { form, records, count },
                    _ => Value::Map { form, records },
                };
            } else {
                self.value.read(form, payload)?;
            }
            return Ok(true);
        }
    }

    fn advance_in_map(&mut self, form: &Form) -> Result<bool> {
        let Some(entry) = self.fields.reader.next_record()? else { return Ok(false) };
        let Payload::Bytes(entry) = entry.payload else { return Err(wrong_wire_type()) };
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
        self.key.value = Value::Text(key);
        self.value.read(form, value).map(|()| true)
    }
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        if self.advance()? { seed.deserialize(&self.key).map(Some) } else { Ok(None) }
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&self.value)
    }
}
