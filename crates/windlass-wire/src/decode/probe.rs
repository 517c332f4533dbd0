//! Asks a Rust type what it expects at a path, without any data.
//!
//! A probe poses as an object that holds nothing but that path. When the type asks for the value at
//! its end, the probe notes the request and fails the decode. It travels as a [`Node`], so that it
//! adds no code to what a type has compiled for protobuf anyway.

use std::cell::Cell;

use serde::de::{DeserializeOwned, Expected};

use super::node::{Node, Value};
use super::place::Place;
use crate::error::{Cause, Error, Result, Step};

/// What a type asks a deserializer for.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// `visitor` names the visitor's type, which tells one struct from another.
    Struct {
        fields: &'static [&'static str],
        visitor: &'static str,
    },
    Map,
    List,
    Scalar,
    Any,
    Ignored,
}

pub(super) struct Answer {
    pub(super) shape: Shape,
    /// In the type's own words, such as "struct PodSpec".
    pub(super) expecting: String,
    /// The name of the newtype struct through which it asked, if any.
    pub(super) newtype: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Probe<'a> {
    path: &'a [Step],
    taken: Cell<usize>,
    newtype: Cell<Option<&'static str>>,
    answer: Cell<Option<Answer>>,
}

/// [`ask`] for some type.
pub(super) type Ask = fn(&[Step]) -> Option<Answer>;

/// `None` if `T` does not follow the path to its end.
pub(super) fn ask<T: DeserializeOwned>(path: &[Step]) -> Option<Answer> {
    let probe = Probe { path, ..Probe::default() };
    drop(T::deserialize(&Node { value: Value::Probe(&probe), place: Place::default() }));
    probe.answer.take()
}

/// Adds what was expected to an error whose own message had to be dropped.
#[cold]
pub(super) fn explain(error: Error, ask: Ask) -> Error {
    if let Cause::Refused = error.cause()
        && let Some(Answer { expecting, .. }) = ask(error.path())
    {
        let description = format!("expected {expecting}, found a value that the type refuses");
        return Error::new(description).at(error.path().to_vec());
    }
    error
}

impl<'a> Probe<'a> {
    /// The one key of the object that the type asks for, unless the path ends here.
    pub(super) fn enter_object(&self, shape: Shape, expected: &dyn Expected) -> Result<&'a str> {
        match self.path.get(self.taken.get()) {
            Some(Step::Key(key)) => {
                self.taken.update(|taken| taken + 1);
                Ok(key)
            }
            _ => Err(self.answer(shape, expected)),
        }
    }

    pub(super) fn enter_list(&self, expected: &dyn Expected) -> Result<()> {
        match self.path.get(self.taken.get()) {
            Some(Step::Index(_)) => {
                self.taken.update(|taken| taken + 1);
                Ok(())
            }
            _ => Err(self.answer(Shape::List, expected)),
        }
    }

    pub(super) fn enter_newtype(&self, name: &'static str) {
        if self.taken.get() == self.path.len() {
            self.newtype.set(Some(name));
        }
    }

    /// Notes the request if it is for the end of the path, and gives the error that stops the type.
    pub(super) fn answer(&self, shape: Shape, expected: &dyn Expected) -> Error {
        if self.taken.get() == self.path.len() {
            let (expecting, newtype) = (expected.to_string(), self.newtype.get());
            self.answer.set(Some(Answer { shape, expecting, newtype }));
        }
        Cause::Refused.into()
    }
}
