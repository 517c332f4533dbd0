//! Decides which item of an old list became which item of a new one.
//!
//! Items that have a key are paired by it alone, so an item with a new key is a new item. Others
//! are paired by equal content, then by likeness, then by position. Each step is a pass over a
//! hash table: none compares every item with every other.

use foldhash::HashMap;
use serde_json::Value;

use super::similar;

/// Fields that identify a list item.
struct Key {
    /// A list uses this key if one of its items has this field.
    sign: &'static str,
    field: &'static str,
    /// Whether `protocol` is a part of the key.
    with_protocol: bool,
    /// Whether an item whose key was edited can still be known by a unique `name`.
    or_name: bool,
}

impl Key {
    const fn field(field: &'static str) -> Self {
        Self { sign: field, field, with_protocol: false, or_name: false }
    }

    fn of<'a>(&self, item: &'a Value) -> Option<(&'a Value, &'a str)> {
        let protocol = if self.with_protocol { item["protocol"].as_str() } else { None };
        Some((scalar(item, self.field)?, protocol.unwrap_or("TCP")))
    }
}

/// In order of precedence. A later key tells apart the items that share an earlier one.
const KEYS: &[Key] = &[
    Key::field("uid"),
    Key { or_name: true, ..Key::field("mountPath") },
    Key { or_name: true, ..Key::field("devicePath") },
    Key { or_name: true, with_protocol: true, ..Key::field("containerPort") },
    Key { or_name: true, with_protocol: true, sign: "targetPort", field: "port" },
    Key::field("name"),
    Key::field("id"),
    Key::field("type"),
    Key::field("key"),
    Key::field("ip"),
    Key::field("topologyKey"),
    Key::field("namespace"),
    Key::field("kind"),
];

fn scalar<'a>(item: &'a Value, field: &str) -> Option<&'a Value> {
    item.get(field)
        .filter(|value| value.is_number() || value.as_str().is_some_and(|s| !s.is_empty()))
}

/// A one-to-one relation between some indexes of an old list and some of a new one.
pub(super) struct Pairing {
    new_of: Vec<Option<usize>>,
    old_of: Vec<Option<usize>>,
}

impl Pairing {
    /// Pairs a list with what an edit made of it.
    pub(super) fn of_edit(old: &[Value], new: &[Value]) -> Self {
        let (olds, news): (Vec<_>, Vec<_>) = ((0..old.len()).collect(), (0..new.len()).collect());
        Matcher::run(old, &olds, new, &news, true)
    }

    /// Pairs a stored list with what a Rust type made of it: nearly always the same items in the
    /// same order, but a set sorts them and a cache may have trimmed some.
    pub(super) fn of_reading(stored: &[Value], read: &[Value]) -> Self {
        if stored.len() != read.len() {
            return Self::of_edit(stored, read);
        }
        let in_step = stored.iter().zip(read).all(|(stored, read)| agree(stored, read));
        let mut pairing = if in_step {
            Self::empty(stored.len(), read.len())
        } else {
            Self::of_edit(stored, read)
        };
        let all: Vec<usize> = (0..stored.len()).collect();
        for (old, new) in pairing.free_old(&all).into_iter().zip(pairing.free_new(&all)) {
            pairing.join(old, new);
        }
        pairing
    }

    /// Pairs the items at `olds` and `news` by key or equal content, with no guessing.
    pub(super) fn by_identity(
        old: &[Value],
        olds: &[usize],
        new: &[Value],
        news: &[usize],
    ) -> Self {
        Matcher::run(old, olds, new, news, false)
    }

    pub(super) fn new_of(&self, old: usize) -> Option<usize> {
        self.new_of[old]
    }

    pub(super) fn old_of(&self, new: usize) -> Option<usize> {
        self.old_of[new]
    }

    fn empty(old: usize, new: usize) -> Self {
        Self { new_of: vec![None; old], old_of: vec![None; new] }
    }

    /// Does nothing if either is taken.
    fn join(&mut self, old: usize, new: usize) {
        if self.new_of[old].is_none() && self.old_of[new].is_none() {
            (self.new_of[old], self.old_of[new]) = (Some(new), Some(old));
        }
    }

    fn free_old(&self, olds: &[usize]) -> Vec<usize> {
        olds.iter().copied().filter(|&old| self.new_of[old].is_none()).collect()
    }

    fn free_new(&self, news: &[usize]) -> Vec<usize> {
        news.iter().copied().filter(|&new| self.old_of[new].is_none()).collect()
    }
}

/// Whether two values are the same wherever both say something.
fn agree(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(left), Value::Object(right)) => {
            right.iter().all(|(name, right)| left.get(name).is_none_or(|left| agree(left, right)))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.iter().zip(right).all(|(l, r)| agree(l, r))
        }
        (Value::Null, _) | (_, Value::Null) => true,
        _ => left == right,
    }
}

struct Matcher<'a> {
    old: &'a [Value],
    new: &'a [Value],
    may_guess: bool,
    pairing: Pairing,
}

/// Indexes of old and of new items that have something in common.
type Group = (Vec<usize>, Vec<usize>);

impl<'a> Matcher<'a> {
    fn run(
        old: &'a [Value],
        olds: &[usize],
        new: &'a [Value],
        news: &[usize],
        may_guess: bool,
    ) -> Pairing {
        let mut matcher =
            Self { old, new, may_guess, pairing: Pairing::empty(old.len(), new.len()) };
        matcher.by_key(olds, news, KEYS);
        matcher.pairing
    }

    fn by_key(&mut self, olds: &[usize], news: &[usize], keys: &[Key]) {
        if olds.is_empty() || news.is_empty() {
            return;
        }
        let (old, new) = (self.old, self.new);
        let used = |key: &Key| olds.iter().any(|&i| scalar(&old[i], key.sign).is_some());
        let Some(at) = keys.iter().position(used) else { return self.by_content(olds, news) };
        let (key, finer) = (&keys[at], &keys[at + 1..]);

        for (olds, news) in self.group(olds, news, |item| key.of(item)) {
            match (&olds[..], &news[..]) {
                (&[old], &[new]) => self.pairing.join(old, new),
                _ => self.by_key(&olds, &news, finer),
            }
        }
        if key.or_name {
            for (olds, news) in self.group(olds, news, |item| scalar(item, "name")) {
                if let (&[old], &[new]) = (&olds[..], &news[..]) {
                    self.pairing.join(old, new);
                }
            }
        }

        // An item may lack the key on both sides, or have gained or lost it.
        let (keyed, keyless): (Vec<_>, Vec<_>) =
            self.pairing.free_old(olds).into_iter().partition(|&i| key.of(&old[i]).is_some());
        self.by_key(&keyless, &self.pairing.free_new(news), finer);
        let mut keyless_news = self.pairing.free_new(news);
        keyless_news.retain(|&i| key.of(&new[i]).is_none());
        self.by_key(&keyed, &keyless_news, finer);
    }

    fn by_content(&mut self, olds: &[usize], news: &[usize]) {
        // Items that look alike may differ in what is unknown, so each keeps its place if it can.
        self.while_equal(olds.iter().zip(news));
        self.while_equal(olds.iter().rev().zip(news.iter().rev()));
        let (free_olds, free_news) = (self.pairing.free_old(olds), self.pairing.free_new(news));
        for (olds, news) in self.group(&free_olds, &free_news, Some) {
            if olds.len() != news.len() && self.old.len() == self.new.len() {
                for &unmoved in news.iter().filter(|new| olds.binary_search(new).is_ok()) {
                    self.pairing.join(unmoved, unmoved);
                }
            }
            for (old, new) in
                self.pairing.free_old(&olds).into_iter().zip(self.pairing.free_new(&news))
            {
                self.pairing.join(old, new);
            }
        }

        let free_news = self.pairing.free_new(news);
        if self.may_guess && !free_news.is_empty() && !self.pairing.free_old(olds).is_empty() {
            for (old, new) in similar::closest(self.old, olds, self.new, &free_news) {
                self.pairing.join(old, new);
            }
            self.by_position(olds, news);
        }
    }

    fn while_equal<'i>(&mut self, pairs: impl Iterator<Item = (&'i usize, &'i usize)>) {
        for (&old, &new) in pairs.take_while(|&(&old, &new)| self.old[old] == self.new[new]) {
            self.pairing.join(old, new);
        }
    }

    /// Takes a run of new items for an edit of as many old ones that followed the same neighbour.
    fn by_position(&mut self, olds: &[usize], news: &[usize]) {
        let mut start = 0;
        while start < news.len() {
            let neighbour = start.checked_sub(1).and_then(|i| self.pairing.old_of(news[i]));
            let from =
                neighbour.map_or(0, |neighbour| olds.partition_point(|&old| old <= neighbour));
            let run =
                news[start..].iter().take_while(|&&new| self.pairing.old_of(new).is_none()).count();
            let gap = olds[from..].iter().take_while(|&&old| self.pairing.new_of(old).is_none());
            if gap.take(run + 1).count() == run {
                for (&old, &new) in olds[from..].iter().zip(&news[start..start + run]) {
                    if similar::same_shape(&self.old[old], &self.new[new]) {
                        self.pairing.join(old, new);
                    }
                }
            }
            start += run + 1;
        }
    }

    /// Groups items by a trait, in the order of the old list. Items without it are left out.
    fn group<T: Eq + std::hash::Hash>(
        &self,
        olds: &[usize],
        news: &[usize],
        trait_of: impl Fn(&'a Value) -> Option<T>,
    ) -> Vec<Group> {
        let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::default());
        for &old in olds {
            let Some(found) = trait_of(&self.old[old]) else { continue };
            let place = *places.entry(found).or_insert_with(|| {
                groups.push(Group::default());
                groups.len() - 1
            });
            groups[place].0.push(old);
        }
        for &new in news {
            if let Some(&place) = trait_of(&self.new[new]).and_then(|found| places.get(&found)) {
                groups[place].1.push(new);
            }
        }
        groups
    }
}
