//! One value of a protobuf message, in the shape that it has in JSON.

use std::borrow::Cow;
use std::cell::RefCell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimePrinter;
use serde::de::DeserializeOwned;

use super::entries::Entries;
use super::place::Place;
use super::probe::Probe;
use crate::error::{Error, Result};
use crate::protobuf::table::{Form, Message};
use crate::protobuf::{self, Payload, Reader, last_bytes};

/// A top-level object. Its type comes from the envelope or the request, not from the message.
pub(super) struct Root<'de> {
    pub(super) api_version: &'de str,
    pub(super) kind: &'de str,
    pub(super) message: &'static Message,
    pub(super) object: &'de [u8],
}

impl Root<'_> {
    /// With `strict`, a field that the table lacks is an error.
    pub(super) fn decode<T: DeserializeOwned>(&self, strict: bool) -> Result<T> {
        let run = |trace| {
            T::deserialize(&Node { value: Value::Root(self), place: Place::root(strict, trace) })
        };
        let path = RefCell::default();
        run(None).or_else(|_| run(Some(&path)).map_err(|error| error.at(path.take())))
    }
}

/// A value together with its place in the object. A reference to it is the `Deserializer`.
#[derive(Clone, Copy)]
pub(super) struct Node<'de> {
    pub(super) value: Value<'de>,
    pub(super) place: Place<'de>,
}

/// What lies inside a list, map or object stays unread until a type asks for it.
#[derive(Clone, Copy)]
pub(super) enum Value<'de> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    /// A string that is known to be UTF-8.
    Name(&'de str),
    Text(&'de [u8]),
    Bytes(&'de [u8]),
    Time {
        at: DateTime,
        digits: u8,
    },
    Json(&'de [u8]),
    List {
        form: &'static Form,
        records: &'de [u8],
        count: u32,
    },
    Map {
        form: &'static Form,
        records: &'de [u8],
    },
    Object {
        message: &'static Message,
        records: &'de [u8],
    },
    Root(&'de Root<'de>),
    /// No data, but a question about the type.
    Probe(&'de Probe<'de>),
}

impl<'de> Node<'de> {
    /// Sets the value in place. To return it instead would copy it, and to load it whole right
    /// after it was stored in parts stalls the processor.
    #[inline(always)]
    pub(super) fn read(&mut self, form: &Form, payload: Payload<'de>) -> Result<()> {
        match (form, payload) {
            (Form::Text, Payload::Bytes(bytes)) => self.value = Value::Text(bytes),
            (Form::Object(message), Payload::Bytes(records)) => {
                self.value = Value::Object { message, records };
            }
            (_, Payload::Bytes(bytes)) => return self.read_special(form, bytes),
            (Form::Bool, Payload::Varint(bits)) => self.value = Value::Bool(bits != 0),
            (Form::Int32, Payload::Varint(bits)) => self.value = Value::Int((bits as i32).into()),
            (Form::Int64, Payload::Varint(bits)) => self.value = Value::Int(bits as i64),
            (Form::Double, Payload::Fixed(bits)) => {
                self.value = Value::double(f64::from_bits(bits))
            }
            _ => return Err(wrong_wire_type()),
        }
        Ok(())
    }

    #[inline(never)]
    fn read_special(&mut self, form: &Form, bytes: &'de [u8]) -> Result<()> {
        self.value = match *form {
            Form::Quantity => Value::Text(last_bytes::<1>(bytes)?[0]),
            Form::Time | Form::MicroTime if bytes.is_empty() => Value::Null,
            Form::Time => Value::time(bytes, 0)?,
            Form::MicroTime => Value::time(bytes, 6)?,
            Form::IntOrString => match integers(bytes)? {
                [0, int] => Value::Int((int as i32).into()),
                _ => Value::Text(last_bytes::<3>(bytes)?[2]),
            },
            Form::Bytes => Value::Bytes(bytes),
            Form::Json => match last_bytes(bytes)? {
                [[]] => Value::Null,
                [json] => Value::Json(json),
            },
            Form::TextList => {
                let count = Reader::new(bytes).skip_run(1)? as u32;
                Value::List { form: &Form::Text, records: bytes, count }
            }
            Form::Either(message) => {
                let untraced = Place::root(self.place.strict, None);
                Value::either(Entries::of_message(message, bytes, untraced))?
            }
            _ => return Err(wrong_wire_type()),
        };
        Ok(())
    }
}

#[cold]
pub(super) fn wrong_wire_type() -> Error {
    Error::new("the protobuf field has the wrong wire type")
}

impl<'de> Value<'de> {
    fn time(message: &[u8], digits: u8) -> Result<Self> {
        let [seconds, nanos] = integers(message)?;
        // Go drops what it will not print.
        let nanos = if digits == 0 { 0 } else { nanos as i32 };
        // A civil time, because jiff's timestamps stop short of 9999-12-31, which stands for never.
        let since_epoch = SignedDuration::new(seconds, nanos.clamp(0, 999_999_999));
        match DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since_epoch) {
            Ok(at) => Ok(Self::Time { at, digits }),
            Err(_) => Err(Error::new("the time is out of range")),
        }
    }

    /// Go prints a whole number without a fraction, so that it reads back as an integer.
    fn double(double: f64) -> Self {
        let exact = double.fract() == 0.0 && double.abs() <= (1u64 << f64::MANTISSA_DIGITS) as f64;
        if exact { Self::Int(double as i64) } else { Self::Double(double) }
    }

    fn either(mut choices: Entries<'de>) -> Result<Self> {
        let mut chosen = Self::Null;
        while choices.advance()? {
            match (chosen, choices.value.value) {
                (Self::Null, choice)
                | (_, choice @ Self::List { .. })
                | (Self::Bool(_), choice @ Self::Object { .. }) => chosen = choice,
                _ => {}
            }
        }
        Ok(chosen)
    }

    /// The value, if JSON has it as a string.
    #[inline]
    pub(super) fn text(&self) -> Option<Cow<'de, str>> {
        match *self {
            Self::Name(name) => Some(name.into()),
            Self::Text(bytes) => Some(protobuf::text(bytes)),
            _ => self.printed().map(Cow::Owned),
        }
    }

    #[inline(never)]
    fn printed(&self) -> Option<String> {
        match *self {
            Self::Bytes(bytes) => Some(STANDARD.encode(bytes)),
            Self::Time { at, digits } => {
                let mut text = String::with_capacity("2006-01-02T15:04:05.000000Z".len());
                let printer = DateTimePrinter::new().precision(Some(digits));
                printer.print_datetime(&at, &mut text).ok()?;
                Some(text + "Z")
            }
            _ => None,
        }
    }
}

/// Fields 1 and 2, each zero if the message lacks it.
fn integers(message: &[u8]) -> Result<[i64; 2]> {
    let mut fields = [0; 2];
    let mut reader = Reader::new(message);
    while let Some(record) = reader.next_record()? {
        if let (number @ 1..=2, Payload::Varint(bits)) = (record.number, record.payload) {
            fields[number as usize - 1] = bits as i64;
        }
    }
    Ok(fields)
}
