//! Decides whether the table has every field that a Rust type could read.

use super::probe::{Answer, Ask, Shape};
use crate::error::Step;
use crate::protobuf::table::{Field, Form, Message, Rule};

/// `only_metadata` vouches that the type, although it asks for every field, keeps only `metadata`.
pub(super) fn covers(root: &'static Message, ask: Ask, only_metadata: bool) -> bool {
    let mut walk = Walk { ask, path: Vec::new(), open: Vec::new() };
    if only_metadata {
        walk.fields(root, &["metadata"], true)
    } else {
        walk.value(Form::Object(root))
    }
}

/// Walks a type and the table side by side.
struct Walk {
    ask: Ask,
    path: Vec<Step>,
    /// The structs that the path leads through, to notice a recursive one.
    open: Vec<Visit>,
}

#[derive(PartialEq)]
struct Visit {
    message: *const Message,
    fields: &'static [&'static str],
    visitor: &'static str,
}

impl Walk {
    fn value(&mut self, form: Form) -> bool {
        let Some(Answer { shape, expecting, newtype }) = (self.ask)(&self.path) else {
            return false;
        };
        match (form, shape) {
            (_, Shape::Ignored) => true,
            (Form::Object(message), Shape::Struct { fields, visitor }) => {
                let visit = Visit { message, fields, visitor };
                if self.open.contains(&visit) {
                    return true;
                }
                self.open.push(visit);
                // An embedded object, such as a StatefulSet's claim, has no type in protobuf.
                // k8s-openapi, whose structs go by their bare names, does without it.
                let has_type = self.path.is_empty() || expecting == message.name;
                let covered = self.fields(message, fields, has_type);
                self.open.pop();
                covered
            }
            // k8s-openapi wraps a `Value` for a struct that has no fields.
            (Form::Object(message), _) => {
                message.fields.is_empty() && newtype == Some(message.name)
            }
            // serde shows nothing of what lies behind a union, so trust only k8s-openapi's own.
            (Form::Either(message), _) => expecting == message.name,
            _ => true,
        }
    }

    fn fields(&mut self, message: &Message, names: &[&'static str], has_type: bool) -> bool {
        names.iter().all(|&name| match message.named(name) {
            Some(field) => self.below(Step::Key(name.into()), |walk| walk.field(field)),
            None => has_type && matches!(name, "apiVersion" | "kind"),
        })
    }

    fn field(&mut self, field: &Field) -> bool {
        if !matches!(field.rule, Rule::List | Rule::Map) {
            return self.value(field.form);
        }
        let Some(Answer { shape, .. }) = (self.ask)(&self.path) else { return false };
        let mut element = |step| self.below(step, |walk| walk.value(field.form));
        match (field.rule, shape) {
            (_, Shape::Ignored) => true,
            (Rule::List, Shape::List) => element(Step::Index(0)),
            (Rule::Map, Shape::Map) => element(Step::Key("key".into())),
            (Rule::Map, Shape::Struct { fields: keys, .. }) => {
                keys.iter().all(|&key| element(Step::Key(key.into())))
            }
            (_, Shape::Any) => !matches!(field.form, Form::Object(_) | Form::Either(_)),
            _ => false,
        }
    }

    fn below(&mut self, step: Step, check: impl FnOnce(&mut Self) -> bool) -> bool {
        self.path.push(step);
        let covered = check(self);
        self.path.pop();
        covered
    }
}
