//! One value of a protobuf message, in the shape that it has in JSON. Nothing here is generic.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;

use super::access::Entries;
use super::probe::Probe;
use crate::MAX_DEPTH;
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

/// A value together with its place in the object. This is the `serde::Deserializer`.
#[derive(Clone, Copy)]
pub(super) struct Node<'de> {
    pub(super) value: Value<'de>,
    pub(super) place: Place,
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
        at: Timestamp,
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

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    depth: u8,
    /// Whether a field that the table lacks is an error.
    pub(super) strict: bool,
}

impl Place {
    #[inline]
    pub(super) fn inside(self) -> Result<Self> {
        if usize::from(self.depth) == MAX_DEPTH {
            return Err(Error::new(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> Node<'de> {
    pub(super) fn root(root: &'de Root<'de>) -> Self {
        Self { value: Value::Root(root), place: Place::default() }
    }

    pub(super) fn strict(self) -> Self {
        Self { place: Place { strict: true, ..self.place }, ..self }
    }
}

impl<'de> Value<'de> {
    #[inline(always)]
    pub(super) fn read(form: &Form, payload: Payload<'de>, place: Place) -> Result<Self> {
        Ok(match (*form, payload) {
            (Form::Text, Payload::Bytes(bytes)) => Self::Text(bytes),
            (Form::Object(message), Payload::Bytes(records)) => Self::Object { message, records },
            (Form::Bool, Payload::Varint(bits)) => Self::Bool(bits != 0),
            (Form::Int32, Payload::Varint(bits)) => Self::Int((bits as i32).into()),
            (Form::Int64, Payload::Varint(bits)) => Self::Int(bits as i64),
            _ => return Self::read_special(form, payload, place),
        })
    }

    fn read_special(form: &Form, payload: Payload<'de>, place: Place) -> Result<Self> {
        Ok(match (*form, payload) {
            (Form::Quantity, Payload::Bytes(wrapper)) => Self::Text(last_bytes::<1>(wrapper)?[0]),
            (Form::Time | Form::MicroTime, Payload::Bytes([])) => Self::Null,
            (Form::Time, Payload::Bytes(time)) => Self::time(time, 0)?,
            (Form::MicroTime, Payload::Bytes(time)) => Self::time(time, 6)?,
            (Form::IntOrString, Payload::Bytes(union)) => match integers(union)? {
                [0, int] => Self::Int((int as i32).into()),
                _ => Self::Text(last_bytes::<3>(union)?[2]),
            },
            (Form::Bytes, Payload::Bytes(bytes)) => Self::Bytes(bytes),
            (Form::Json, Payload::Bytes(wrapper)) => match last_bytes(wrapper)? {
                [[]] => Self::Null,
                [json] => Self::Json(json),
            },
            (Form::TextList, Payload::Bytes(records)) => {
                let count = Reader::new(records).skip_run(1)? as u32;
                Self::List { form: &Form::Text, records, count }
            }
            (Form::Double, Payload::Fixed64(bits)) => Self::double(f64::from_bits(bits)),
            (Form::Either(message), Payload::Bytes(records)) => {
                Self::either(Entries::of_message(message, records, place))?
            }
            _ => return Err(Error::new("the protobuf field has the wrong wire type")),
        })
    }

    fn time(message: &[u8], digits: u8) -> Result<Self> {
        let [seconds, nanos] = integers(message)?;
        // Go drops what it will not print.
        let nanos = if digits == 0 { 0 } else { nanos as i32 };
        let at = Timestamp::new(seconds, nanos).map_err(|_| Error::new("the time is out of range"));
        Ok(Self::Time { at: at?, digits })
    }

    /// Go prints a whole number without a fraction, so that it reads back as an integer.
    fn double(double: f64) -> Self {
        let exact = double.fract() == 0.0 && double.abs() <= (1u64 << f64::MANTISSA_DIGITS) as f64;
        if exact { Self::Int(double as i64) } else { Self::Double(double) }
    }

    fn either(mut choices: Entries<'de>) -> Result<Self> {
        let mut chosen = Self::Null;
        while choices.advance()? {
            match (chosen, choices.value) {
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

    fn printed(&self) -> Option<String> {
        match *self {
            Self::Bytes(bytes) => Some(STANDARD.encode(bytes)),
            Self::Time { at, digits } => {
                Some(DateTimePrinter::new().precision(Some(digits)).timestamp_to_string(&at))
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
