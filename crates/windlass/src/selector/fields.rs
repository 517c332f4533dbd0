//! Field selectors, in the grammar of `kubectl --field-selector`.

use std::fmt::{self, Write};
use std::str::FromStr;

use super::{excerpt, malformed};
use crate::{Error, Result};

/// A set of requirements on fields, all of which must hold. The default matches everything.
///
/// Which fields can be selected depends on the kind; `metadata.name` and `metadata.namespace`
/// always can.
///
/// ```
/// let selector: windlass::FieldSelector = "status.phase!=Failed,spec.nodeName=".parse()?;
/// assert!(selector.matches(|field| (field == "status.phase").then_some("Pending")));
/// # Ok::<(), windlass::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector {
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    field: String,
    equal: bool,
    value: String,
}

const ESCAPED: [char; 3] = ['\\', ',', '='];

impl FieldSelector {
    /// Requires `field` to have `value`, which may hold any character.
    pub fn equals(field: &str, value: &str) -> Result<Self> {
        let term = Term::new(field, true, value.to_owned());
        Ok(Self { terms: vec![term.map_err(|cause| malformed("field", field, cause))?] })
    }

    /// Requires what either selector requires.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.terms.extend(other.terms);
        self
    }

    /// Whether this selector has no requirement.
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// The fields that this selector looks at.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().map(|term| term.field.as_str())
    }

    /// Whether an object matches, given a function that looks up its fields. A missing one is `""`.
    pub fn matches<'a>(&self, field: impl Fn(&str) -> Option<&'a str>) -> bool {
        let holds =
            |term: &Term| (field(&term.field).unwrap_or_default() == term.value) == term.equal;
        self.terms.iter().all(holds)
    }

    /// Whether an object's key is enough to tell if it matches.
    pub(crate) fn needs_only_key(&self) -> bool {
        self.fields().all(|field| matches!(field, "metadata.name" | "metadata.namespace"))
    }

    /// Whether the requirements on name and namespace hold. The others are the server's to judge.
    pub(crate) fn admits_key(&self, namespace: &str, name: &str) -> bool {
        self.terms.iter().all(|term| match term.field.as_str() {
            "metadata.name" => (name == term.value) == term.equal,
            "metadata.namespace" => (namespace == term.value) == term.equal,
            _ => true,
        })
    }
}

impl Term {
    fn new(field: &str, equal: bool, value: String) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
        if field.is_empty() || !field.chars().all(allowed) {
            return Err(format!("{:?} is not a field", excerpt(field)));
        }
        Ok(Self { field: field.to_owned(), equal, value })
    }

    /// Reads the term that `text` starts with, and gives what follows its comma.
    fn parse(text: &str) -> Result<(Self, &str), String> {
        let (field, rest) = text.split_once('=').ok_or("expected =, == or !=")?;
        let (field, equal, rest) = match field.strip_suffix('!') {
            Some(field) => (field, false, rest),
            None => (field, true, rest.strip_prefix('=').unwrap_or(rest)),
        };
        let mut value = String::new();
        let mut rest = rest.chars();
        while let Some(c) = rest.next() {
            match c {
                ',' => break,
                '=' => return Err("an = in a value must be escaped with \\".into()),
                '\\' => value.push(
                    rest.next()
                        .filter(|c| ESCAPED.contains(c))
                        .ok_or("only \\ , = can be escaped")?,
                ),
                c => value.push(c),
            }
        }
        Ok((Self::new(field.trim(), equal, value)?, rest.as_str()))
    }
}

impl FromStr for FieldSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut terms = Vec::new();
        let mut rest = text.trim_start_matches(',');
        while !rest.is_empty() {
            let (term, after) = Term::parse(rest).map_err(|e| malformed("field", text, e))?;
            terms.push(term);
            rest = after.trim_start_matches(',');
        }
        Ok(Self { terms })
    }
}

impl TryFrom<&str> for FieldSelector {
    type Error = Error;

    fn try_from(text: &str) -> Result<Self> {
        text.parse()
    }
}

impl TryFrom<String> for FieldSelector {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Term { field, equal, value }) in self.terms.iter().enumerate() {
            let separator = if position == 0 { "" } else { "," };
            write!(f, "{separator}{field}{}", if *equal { "=" } else { "!=" })?;
            for c in value.chars() {
                if ESCAPED.contains(&c) {
                    f.write_char('\\')?;
                }
                f.write_char(c)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn terms_are_anded_and_a_missing_field_is_empty() {
        let matches = |text: &str| {
            text.parse::<FieldSelector>().unwrap().matches(|field| (field == "a").then_some("x,y"))
        };
        assert!(matches(r"a==x\,y,b=,c!=z"));
        assert!(!matches(r"a=x\,y,b!="));
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a", "=b", "a=b=c", r"a=\n", "a in (b)", "a,b=c"] {
            assert!(text.parse::<FieldSelector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn any_value_survives_printing(value in r"[a!=,\\é ]{0,8}") {
            let selector = FieldSelector::equals("spec.x", &value).unwrap();
            prop_assert_eq!(selector.to_string().parse::<FieldSelector>().unwrap(), selector);
        }

        #[test]
        fn what_parses_prints_as_itself(text in r"[a!=,\\é ]{0,10}") {
            if let Ok(selector) = text.parse::<FieldSelector>() {
                prop_assert_eq!(selector.to_string().parse::<FieldSelector>().unwrap(), selector);
            }
        }
    }
}
