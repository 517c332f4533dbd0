//! How each protobuf field of each built-in kind looks in JSON.
//!
//! `tools/protobuf-table` writes the rows, as calls of the constructors below. They are plain
//! statics, so nothing is parsed or allocated at run time.

#[rustfmt::skip]
mod generated;
#[cfg(test)]
mod tests;

pub(crate) struct Message {
    /// The name of the Go type, which is also that of the k8s-openapi type.
    pub(crate) name: &'static str,
    /// Field `n` is at index `n - 1`.
    pub(crate) fields: &'static [Field],
    /// Bit `n - 1` is set if field `n` shows as `null` when it is not on the wire.
    pub(crate) nullable: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// The form of the value, or of each value of a list or map.
    pub(crate) form: Form,
    pub(crate) rule: Rule,
    number: u8,
    or_null: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// Shown if it is on the wire, even as a zero: a Go pointer, struct or required scalar.
    Keep,
    /// Always on the wire, and shown unless it is zero.
    OmitZero,
    List,
    Map,
    /// A message whose fields show as fields of its parent.
    Inline,
    /// No supported release has this number.
    Unused,
}

#[derive(Clone, Copy)]
pub(crate) enum Form {
    Text,
    Bool,
    Int32,
    Int64,
    Double,
    /// Shown as base64.
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// JSON text, wrapped in a message.
    Json,
    /// A list of strings, wrapped in a message.
    TextList,
    Object(&'static Message),
    /// A message that shows as one of its fields: a list, else an object, else a boolean.
    Either(&'static Message),
}

/// The message of a top-level kind.
pub(crate) fn kind(api_version: &str, kind: &str) -> Option<&'static Message> {
    let index = generated::KINDS.binary_search_by(|row| (row.0, row.1).cmp(&(api_version, kind)));
    index.ok().map(|index| generated::KINDS[index].2)
}

/// The message that holds nothing but the metadata, which is field 1 of every kind.
pub(crate) fn metadata_only() -> Option<&'static Message> {
    kind("meta.k8s.io/v1", "PartialObjectMetadata")
}

impl Message {
    #[inline]
    pub(crate) fn numbered(&self, number: u64) -> Option<&'static Field> {
        let index = usize::try_from(number.wrapping_sub(1)).ok()?;
        self.fields.get(index).filter(|field| field.rule != Rule::Unused)
    }

    /// Finds a field by its name in JSON, in inlined messages too.
    pub(crate) fn named(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find_map(|field| match (field.rule, field.form) {
            (Rule::Unused, _) => None,
            (Rule::Inline, Form::Object(inlined)) => inlined.named(name),
            _ => (field.name == name).then_some(field),
        })
    }
}

const fn message(name: &'static str, fields: &'static [Field]) -> Message {
    let (mut index, mut nullable) = (0, 0);
    while index < fields.len() {
        let field = &fields[index];
        assert!(matches!(field.rule, Rule::Unused) || field.number as usize == index + 1);
        nullable |= (field.or_null as u64) << index;
        index += 1;
    }
    Message { name, fields, nullable }
}

const UNUSED: Field = Field { rule: Rule::Unused, ..keep(0, "", Form::Text) };

const fn keep(number: u8, name: &'static str, form: Form) -> Field {
    Field { name, form, rule: Rule::Keep, number, or_null: false }
}

const fn omit_zero(number: u8, name: &'static str, form: Form) -> Field {
    Field { rule: Rule::OmitZero, ..keep(number, name, form) }
}

const fn list(number: u8, name: &'static str, form: Form) -> Field {
    Field { rule: Rule::List, ..keep(number, name, form) }
}

const fn map(number: u8, name: &'static str, form: Form) -> Field {
    Field { rule: Rule::Map, ..keep(number, name, form) }
}

const fn inline(number: u8, message: &'static Message) -> Field {
    Field { rule: Rule::Inline, ..keep(number, "", Form::Object(message)) }
}

impl Field {
    const fn or_null(self) -> Self {
        Self { or_null: true, ..self }
    }
}
