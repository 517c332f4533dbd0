//! Label selectors, in the grammar of `kubectl --selector`.

use std::fmt;
use std::iter::Peekable;
use std::str::FromStr;

use smallvec::{SmallVec, smallvec};
use smol_str::SmolStr;

use super::{excerpt, malformed};
use crate::names::{is_label_value, is_subdomain};
use crate::{Error, Result};

/// A set of requirements on labels, all of which must hold. The default matches everything.
///
/// ```
/// use windlass::LabelSelector;
///
/// let selector: LabelSelector = "app=web, tier in (front, back), !canary".parse()?;
/// assert!(selector.matches(|key| match key {
///     "app" => Some("web"),
///     "tier" => Some("back"),
///     _ => None,
/// }));
/// # Ok::<(), windlass::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector {
    pub(super) requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Requirement {
    pub(super) key: SmolStr,
    pub(super) test: Test,
}

pub(super) type Values = SmallVec<[SmolStr; 1]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Test {
    In(Values),
    NotIn(Values),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    /// Requires the label `key` to have `value`. Both are checked, so neither can add a requirement.
    pub fn equals(key: &str, value: &str) -> Result<Self> {
        Requirement::new(key, Test::In(smallvec![value.into()]))
            .map(|requirement| Self { requirements: vec![requirement] })
            .map_err(|cause| malformed("label", &format!("{key}={value}"), cause))
    }

    /// Requires what either selector requires.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.requirements.extend(other.requirements);
        self
    }

    /// Whether this selector has no requirement.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Whether an object matches, given a function that looks up its labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|Requirement { key, test }| {
            let value = label(key);
            let among =
                |values: &Values| value.is_some_and(|value| values.iter().any(|v| v == value));
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// The requirements that an index can answer: a key, and the values that it may have.
    pub(crate) fn lookups(&self) -> impl Iterator<Item = (&SmolStr, &[SmolStr])> {
        self.requirements.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) => Some((&requirement.key, values.as_slice())),
            _ => None,
        })
    }
}

impl Requirement {
    pub(super) fn new(key: &str, mut test: Test) -> Result<Self, String> {
        let (prefix, name) = key.split_once('/').map_or((None, key), |(p, name)| (Some(p), name));
        if name.is_empty() || !is_label_value(name) || !prefix.is_none_or(is_subdomain) {
            return Err(format!("{:?} is not a valid label key", excerpt(key)));
        }
        if let Test::In(values) | Test::NotIn(values) = &mut test {
            if values.is_empty() {
                return Err(format!("{key} is compared with no value"));
            }
            if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
                return Err(format!("{:?} is not a valid label value", excerpt(value)));
            }
            values.sort_unstable();
            values.dedup();
        }
        Ok(Self { key: key.into(), test })
    }
}

const SYMBOLS: [&str; 9] = ["==", "!=", "=", "!", "(", ")", ",", "<", ">"];

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let space = |c| matches!(c, ' ' | '\t' | '\r' | '\n');
    std::iter::from_fn(move || {
        text = text.trim_start_matches(space);
        let length = match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => symbol.len(),
            None => text.find(|c| space(c) || "=!(),<>".contains(c)).unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(length);
        text = rest;
        (length > 0).then_some(token)
    })
}

struct Parser<'a, I: Iterator<Item = &'a str>>(Peekable<I>);

impl<'a, I: Iterator<Item = &'a str>> Parser<'a, I> {
    fn selector(&mut self) -> Result<LabelSelector, String> {
        let mut requirements = Vec::new();
        while self.0.peek().is_some() {
            if !requirements.is_empty() {
                self.expect(",")?;
            }
            requirements.push(self.requirement()?);
        }
        Ok(LabelSelector { requirements })
    }

    fn requirement(&mut self) -> Result<Requirement, String> {
        if self.0.next_if_eq(&"!").is_some() {
            return Requirement::new(self.word(), Test::Absent);
        }
        let key = self.word();
        let test = match self.0.next_if(|token| *token != ",") {
            None => Test::Exists,
            Some("=" | "==") => Test::In(smallvec![self.word().into()]),
            Some("!=") => Test::NotIn(smallvec![self.word().into()]),
            Some("in") => Test::In(self.set()?),
            Some("notin") => Test::NotIn(self.set()?),
            Some(">") => Test::Above(self.number()?),
            Some("<") => Test::Below(self.number()?),
            Some(token) => return Err(format!("expected an operator, found {:?}", excerpt(token))),
        };
        Requirement::new(key, test)
    }

    /// The next word, or `""` where there is none: the empty value is written as nothing.
    fn word(&mut self) -> &'a str {
        self.0.next_if(|token| !SYMBOLS.contains(token)).unwrap_or_default()
    }

    fn number(&mut self) -> Result<i64, String> {
        let word = self.word();
        let number = word.parse().ok().filter(|_| is_label_value(word));
        number.ok_or_else(|| format!("expected a whole number, found {:?}", excerpt(word)))
    }

    fn set(&mut self) -> Result<Values, String> {
        self.expect("(")?;
        let mut values: Values = smallvec![self.word().into()];
        while self.0.next_if_eq(&",").is_some() {
            values.push(self.word().into());
        }
        self.expect(")")?;
        Ok(values)
    }

    fn expect(&mut self, symbol: &str) -> Result<(), String> {
        match self.0.next() {
            Some(token) if token == symbol => Ok(()),
            Some(token) => Err(format!("expected {symbol:?}, found {:?}", excerpt(token))),
            None => Err(format!("expected {symbol:?} at the end")),
        }
    }
}

impl FromStr for LabelSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Parser(tokens(text).peekable()).selector().map_err(|cause| malformed("label", text, cause))
    }
}

impl TryFrom<&str> for LabelSelector {
    type Error = Error;

    fn try_from(text: &str) -> Result<Self> {
        text.parse()
    }
}

impl TryFrom<String> for LabelSelector {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Requirement { key, test }) in self.requirements.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { "," })?;
            match test {
                Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
                Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
                Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
                Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
                Test::Exists => write!(f, "{key}"),
                Test::Absent => write!(f, "!{key}"),
                Test::Above(bound) => write!(f, "{key}>{bound}"),
                Test::Below(bound) => write!(f, "{key}<{bound}"),
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn matches(selector: &str) -> bool {
        let labels = BTreeMap::from([("app", "web"), ("a.io/size", "3"), ("empty", "")]);
        selector.parse::<LabelSelector>().unwrap().matches(|key| labels.get(key).copied())
    }

    #[test]
    fn each_operator_follows_kubernetes() {
        let hits = "|app|app==web|app in (db, web)|gone!=x|gone notin (x)|!gone|empty=|empty in ()|a.io/size>2";
        for selector in hits.split('|') {
            assert!(matches(selector), "{selector}");
        }
        for selector in "gone|!app|app!=web|gone=|app>1|a.io/size<3|app=web,gone".split('|') {
            assert!(!matches(selector), "{selector}");
        }
    }

    #[test]
    fn a_malformed_selector_names_its_fault() {
        for (selector, fault) in [
            ("app=web,", "\"\" is not a valid label key"),
            ("app web", "expected an operator"),
            ("app in (a", "expected \")\" at the end"),
            ("app=a=b", "expected \",\""),
            ("Bad.Prefix/app", "not a valid label key"),
            ("app=-x", "not a valid label value"),
            ("size>big", "whole number"),
        ] {
            let error = selector.parse::<LabelSelector>().unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }

    #[test]
    fn a_value_cannot_smuggle_in_a_requirement() {
        assert!(LabelSelector::equals("app", "web,other").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn what_parses_prints_as_itself(text in "(a|b/c|in|notin|7|é|[=!(),<> ]){0,10}") {
            if let Ok(selector) = text.parse::<LabelSelector>() {
                prop_assert_eq!(selector.to_string().parse::<LabelSelector>().unwrap(), selector);
            }
        }
    }
}
