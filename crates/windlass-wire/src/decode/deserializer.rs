//! The `serde::Deserializer` for protobuf.
//!
//! Each method calls only the visitor methods that suit its hint, rather than forwarding to
//! `deserialize_any`. That is what keeps the code compiled for each of a user's types small.

use std::any::type_name;
use std::borrow::Cow;

use serde::de::value::CowStrDeserializer;
use serde::de::{Deserializer, Error as _, Expected, Unexpected, Visitor};
use serde_json::de::StrRead;

use super::elements::Elements;
use super::entries::Entries;
use super::node::{Node, Value};
use super::probe::Shape;
use crate::error::{Error, Result};
use crate::json;

impl<'de> Node<'de> {
    /// The error for a value that is not what a type asked for. It is also where a probe ends.
    #[cold]
    pub(super) fn mismatch(&self, shape: Shape, expected: &dyn Expected) -> Error {
        let found = match self.value {
            Value::Probe(probe) => return probe.answer(shape, expected),
            Value::Null => Unexpected::Unit,
            Value::Bool(_) => Unexpected::Bool(false),
            Value::Int(_) => Unexpected::Signed(0),
            Value::Double(_) => Unexpected::Float(0.0),
            Value::Name(_) | Value::Text(_) | Value::Bytes(_) | Value::Time { .. } => {
                Unexpected::Str("")
            }
            Value::List { .. } => Unexpected::Seq,
            Value::Json(_) | Value::Map { .. } | Value::Object { .. } | Value::Root(_) => {
                Unexpected::Map
            }
        };
        Error::invalid_type(found, expected)
    }

    fn text(&self, shape: Shape, expected: &dyn Expected) -> Result<Cow<'de, str>> {
        self.value.text().ok_or_else(|| self.mismatch(shape, expected))
    }

    #[inline]
    fn visit_text<V: Visitor<'de>>(&self, shape: Shape, visitor: V) -> Result<V::Value> {
        // Nearly every string takes this path, which has nothing to drop afterwards.
        if let Value::Text(bytes) = self.value
            && let Ok(text) = str::from_utf8(bytes)
        {
            return visitor.visit_str(text);
        }
        let text = self.text(shape, &visitor)?;
        visitor.visit_str(&text)
    }

    #[inline]
    fn visit_scalar<V: Visitor<'de>>(&self, shape: Shape, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(bool) => visitor.visit_bool(bool),
            // As serde_json does, for visitors that count on it.
            Value::Int(int @ 0..) => visitor.visit_u64(int as u64),
            Value::Int(int) => visitor.visit_i64(int),
            Value::Double(double) => visitor.visit_f64(double),
            _ => self.visit_text(shape, visitor),
        }
    }
}

type JsonDeserializer<'de> = serde_json::Deserializer<StrRead<'de>>;

/// Defines methods that leave embedded JSON to serde_json, and otherwise do as the body says.
macro_rules! methods {
    ($([$($method:ident),+] $arguments:tt => |$node:ident, $visitor:ident| $body:expr;)*) => {
        $($(methods!(@one $method $arguments $node $visitor $body);)+)*
    };
    (@one $method:ident ($($name:ident: $type:ty),*) $node:ident $visitor:ident $body:expr) => {
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* $visitor: V) -> Result<V::Value> {
            let $node = self;
            if let Value::Json(text) = $node.value {
                let mut embedded = JsonDeserializer::from_str(json::utf8(text)?);
                return match (embedded.$method($($name,)* $visitor), embedded.end()) {
                    (Ok(value), Ok(())) => Ok(value),
                    (Err(error), _) | (_, Err(error)) => Err(Error::from_json(&error)),
                };
            }
            $body
        }
    };
}

impl<'de> Deserializer<'de> for &Node<'de> {
    type Error = Error;

    methods! {
        [deserialize_any]() => |node, visitor| match node.value {
            Value::List { .. } => Elements::visit(node, visitor),
            Value::Map { .. } | Value::Object { .. } | Value::Root(_) => {
                Entries::visit(node, &Shape::Any, visitor)
            }
            _ => node.visit_scalar(Shape::Any, visitor),
        };
        [deserialize_struct](name: &'static str, fields: &'static [&'static str])
            => |node, visitor| {
                let shape = Shape::Struct { fields, visitor: type_name::<V>() };
                Entries::visit(node, &shape, visitor)
            };
        [deserialize_map]() => |node, visitor| Entries::visit(node, &Shape::Map, visitor);
        [deserialize_seq]() => |node, visitor| Elements::visit(node, visitor);
        [deserialize_option]() => |node, visitor| match node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(node),
        };
        [deserialize_newtype_struct](name: &'static str) => |node, visitor| {
            if let Value::Probe(probe) = node.value {
                probe.enter_newtype(name);
            }
            visitor.visit_newtype_struct(node)
        };
        [deserialize_str, deserialize_string, deserialize_char]()
            => |node, visitor| node.visit_text(Shape::Scalar, visitor);
        [deserialize_bytes, deserialize_byte_buf]() => |node, visitor| {
            let text = node.text(Shape::Scalar, &visitor)?;
            visitor.visit_bytes(text.as_bytes())
        };
        [deserialize_bool, deserialize_unit, deserialize_f32, deserialize_f64,
            deserialize_i8, deserialize_i16, deserialize_i32, deserialize_i64,
            deserialize_u8, deserialize_u16, deserialize_u32, deserialize_u64,
            deserialize_i128, deserialize_u128]()
            => |node, visitor| node.visit_scalar(Shape::Scalar, visitor);
        [deserialize_unit_struct](name: &'static str)
            => |node, visitor| node.visit_scalar(Shape::Scalar, visitor);
        [deserialize_enum](name: &'static str, variants: &'static [&'static str])
            => |node, visitor| {
                let variant = node.text(Shape::Scalar, &visitor)?;
                visitor.visit_enum(CowStrDeserializer::new(variant))
            };
        [deserialize_tuple](length: usize)
            => |node, visitor| Elements::visit_tuple(node, length, visitor);
        [deserialize_tuple_struct](name: &'static str, length: usize)
            => |node, visitor| node.deserialize_tuple(length, visitor);
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // One call of the visitor, so that its match over all field names is compiled once.
        let from_map;
        let name = if let Value::Name(name) = self.value {
            name
        } else {
            from_map = self.text(Shape::Scalar, &visitor)?;
            &from_map
        };
        visitor.visit_str(name)
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Probe(probe) => Err(probe.answer(Shape::Ignored, &visitor)),
            _ => visitor.visit_unit(),
        }
    }
}
