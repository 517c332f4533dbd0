//! Uids and resourceVersions in a few bytes each.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// A 128-bit digest of a uid. The text is only ever compared, so it need not be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uid([u64; 2]);

impl Uid {
    pub(crate) fn new(text: &str) -> Self {
        Self([1, 2].map(|seed| FixedState::with_seed(seed).hash_one(text)))
    }
}

/// A resourceVersion. Those of one kind are ordered if they are numbers, which an aggregated API
/// need not make them; any others can only be equal or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Version {
    Number(u64),
    Opaque(u64),
}

impl Version {
    pub(crate) fn new(text: &str) -> Self {
        match text.parse() {
            Ok(number) if !text.starts_with(['0', '+']) => Self::Number(number),
            _ => Self::Opaque(FixedState::default().hash_one(text)),
        }
    }

    pub(crate) fn is_opaque(self) -> bool {
        matches!(self, Self::Opaque(_))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(a.cmp(b)),
            _ => (self == other).then_some(Ordering::Equal),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_numbers_are_ordered() {
        let compare = |a, b| Version::new(a).partial_cmp(&Version::new(b));
        assert_eq!(compare("9", "10"), Some(Ordering::Less));
        assert_eq!(compare("a/1", "a/1"), Some(Ordering::Equal));
        for other in ["a/1", "09", "+9", "", "99999999999999999999999"] {
            assert_eq!(compare(other, "10"), None, "{other}");
        }
    }
}
