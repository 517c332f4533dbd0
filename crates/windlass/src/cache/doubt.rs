//! Writes whose effect the store does not know, and the reads that must ask the server. No I/O.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::{Record, Ties, Version};
use crate::{AsKey, Key, Query};

/// What is known of a write whose result is not.
#[derive(Clone)]
pub(crate) struct Doubt {
    /// The server's timeout rules out that the write lands later than this.
    pub(crate) until: Instant,
    pub(crate) lands: Lands,
    /// The labels and owners that the object has afterwards, unless the write may change them.
    pub(crate) ties: Option<Arc<Ties>>,
}

/// When a write can take effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lands {
    Anytime,
    /// A compare-and-swap: only while the object is at this version.
    At(Version),
    /// A create: only while the name is free.
    IfAbsent,
    /// A create under a generated name. Whoever does not see it will create another, so a list that
    /// would include it waits for it.
    AsNewName,
    /// It has landed, at this version.
    Did(Version),
}

impl Lands {
    /// Whether a reply at `version` proves that the write made that version.
    pub(crate) fn made(self, version: Version) -> bool {
        match self {
            Self::IfAbsent | Self::AsNewName => true,
            Self::At(before) => before != version,
            Self::Anytime | Self::Did(_) => false,
        }
    }
}

/// What a reader asks for.
#[derive(Clone, Copy)]
pub(crate) enum Read<'a> {
    One((&'a str, &'a str)),
    Many(&'a Query),
    /// Nothing: the doubts that can no longer change are being cleared away.
    Expired,
}

#[derive(Default)]
pub(super) struct Doubts {
    open: HashMap<Key, (Doubt, Edition)>,
    editions: u64,
}

/// Tells a doubt from a later one about the same key.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Edition(u64);

impl Doubts {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn add(&mut self, key: Key, mut doubt: Doubt) {
        if let Some((earlier, _)) = self.open.remove(&key) {
            doubt.until = doubt.until.max(earlier.until);
            doubt.ties.take_if(|ties| earlier.ties.as_ref() != Some(ties));
            if doubt.lands != earlier.lands {
                doubt.lands = Lands::Anytime;
            }
        }
        self.editions += 1;
        self.open.insert(key, (doubt, Edition(self.editions)));
    }

    /// The keys to ask the server about before answering `read`.
    pub(super) fn affecting(&self, read: Read<'_>) -> Vec<(Key, Edition)> {
        let affects = |key: &Key, doubt: &Doubt| match read {
            Read::One(wanted) => key.as_key() == wanted,
            // Labels rule nothing out, since admission may add some.
            Read::Many(query) => {
                (query.namespace.is_empty() || query.namespace == key.namespace())
                    && doubt.ties.as_ref().is_none_or(|ties| ties.match_owner(query))
            }
            Read::Expired => doubt.until <= Instant::now(),
        };
        let affecting = self.open.iter().filter(|(key, (doubt, _))| affects(key, doubt));
        affecting.map(|(key, (_, edition))| (key.clone(), *edition)).collect()
    }

    /// Whether `read` must wait for the doubt about `key` to end.
    pub(super) fn holds_back(&self, key: &Key, read: Read<'_>) -> bool {
        let (Some((doubt, _)), Read::Many(query)) = (self.open.get(key), read) else {
            return false;
        };
        doubt.lands == Lands::AsNewName
            && doubt.ties.as_ref().is_none_or(|ties| ties.match_labels(query))
    }

    /// Ends a doubt if the server's answer, asked for at `asked`, leaves the write no way to land.
    pub(super) fn answer(
        &mut self,
        key: &Key,
        edition: Edition,
        asked: Instant,
        found: Option<&Record>,
    ) {
        let Some((doubt, _)) = self.open.get(key).filter(|(_, open)| *open == edition) else {
            return;
        };
        let ended = match doubt.lands {
            Lands::Anytime | Lands::Did(_) => false,
            Lands::At(version) => found.is_some_and(|record| record.version != version),
            Lands::IfAbsent | Lands::AsNewName => found.is_some(),
        };
        if ended || asked >= doubt.until {
            self.open.remove(key);
        }
    }

    /// Ends the doubt about `key` if it was only waiting for the watch to report `version`.
    pub(super) fn observe(&mut self, key: &Key, version: Version) {
        if let Some((Doubt { lands: Lands::Did(landed), .. }, _)) = self.open.get(key)
            && *landed <= version
        {
            self.open.remove(key);
        }
    }
}
