//! The server's `Warning` headers, logged once each.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use http::HeaderMap;
use http::header::WARNING;
use parking_lot::Mutex;

use crate::error::without_values;

/// Warnings can name objects, so there is no end to them. The longest unseen is forgotten first.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Warnings {
    hasher: RandomState,
    seen: Mutex<VecDeque<u64>>,
}

impl Warnings {
    pub(super) fn log(&self, headers: &HeaderMap) {
        for warning in self.news(headers) {
            tracing::warn!(warning, "The API server warns");
        }
    }

    fn news(&self, headers: &HeaderMap) -> Vec<String> {
        let texts = headers.get_all(WARNING).iter().filter_map(|value| text(value.as_bytes()));
        texts.map(|text| without_values(&text)).filter(|text| self.is_new(text)).collect()
    }

    fn is_new(&self, text: &str) -> bool {
        let hash = self.hasher.hash_one(text);
        let mut seen = self.seen.lock();
        let known = seen.iter().position(|&seen| seen == hash).and_then(|at| seen.remove(at));
        seen.truncate(REMEMBERED - 1);
        seen.push_front(hash);
        known.is_none()
    }
}

/// The text of `299 - "text"`. Other codes come from caches along the way.
fn text(header: &[u8]) -> Option<String> {
    let (_agent, quoted) =
        std::str::from_utf8(header).ok()?.strip_prefix("299 ")?.split_once(" \"")?;
    let mut chars = quoted.chars();
    let mut text = String::new();
    loop {
        match chars.next()? {
            '"' => return Some(text),
            '\\' => text.push(chars.next()?),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(warnings: &[&str]) -> HeaderMap {
        warnings.iter().map(|warning| (WARNING, warning.parse().unwrap())).collect()
    }

    #[test]
    fn each_warning_is_reported_once() {
        let warnings = Warnings::default();
        let reply = headers(&[
            r#"299 - "unknown field \"spec.x\"""#,
            r#"110 cache "stale""#,
            "299 - \"cut",
        ]);
        assert_eq!(warnings.news(&reply), [r#"unknown field "spec.x""#]);
        assert!(warnings.news(&reply).is_empty());
    }

    #[test]
    fn a_flood_is_bounded_and_does_not_revive_a_frequent_warning() {
        let warnings = Warnings::default();
        assert!(warnings.is_new("frequent"));
        for number in 0..2 * REMEMBERED {
            assert!(warnings.is_new(&number.to_string()));
            assert!(!warnings.is_new("frequent"));
        }
        assert_eq!(warnings.seen.lock().len(), REMEMBERED);
    }
}
