//! Recognises an edited list item that has no key, by the values that it kept.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use serde_json::Value;

/// A value that more items share than this says little, and counting it would be quadratic.
const COMMON: usize = 32;

/// For each of `news`, the one item of `olds` that it is most like, if one stands out and they
/// share at least half of their values. The best likenesses come first.
pub(super) fn closest(
    old: &[Value],
    olds: &[usize],
    new: &[Value],
    news: &[usize],
) -> Vec<(usize, usize)> {
    let mut holders = HashMap::<u64, Vec<usize>>::default();
    for &i in olds {
        for leaf in leaves(&old[i]) {
            holders.entry(leaf).or_default().push(i);
        }
    }
    holders.retain(|_, holders| holders.len() <= COMMON);
    let sizes = tally(holders.values().flatten());

    let mut found: Vec<_> = news
        .iter()
        .filter_map(|&i| {
            let leaves = leaves(&new[i]);
            let votes = tally(leaves.iter().filter_map(|leaf| holders.get(leaf)).flatten());
            let (&best, &shared) = votes.iter().max_by_key(|(_, shared)| **shared)?;
            let stands_out = votes.values().filter(|&&other| other == shared).count() == 1;
            (stands_out && shared * 2 >= sizes[&best].min(leaves.len()))
                .then_some((shared, best, i))
        })
        .collect();
    found.sort_by_key(|&(shared, old, new)| (Reverse(shared), old.abs_diff(new)));
    found.into_iter().map(|(_, old, new)| (old, new)).collect()
}

/// Whether one value could be an edit of the other, and not another variant in its place.
pub(super) fn same_shape(old: &Value, new: &Value) -> bool {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return true };
    let blank = |fields: &serde_json::Map<_, _>| fields.values().all(Value::is_null);
    let in_both = |(name, value): (&String, &Value)| {
        !value.is_null() && new.get(name).is_some_and(|value| !value.is_null())
    };
    blank(old) || blank(new) || old.iter().any(in_both)
}

fn tally<'a>(indexes: impl Iterator<Item = &'a usize>) -> HashMap<usize, usize> {
    let mut counts = HashMap::default();
    for &index in indexes {
        *counts.entry(index).or_default() += 1;
    }
    counts
}

/// A hash for each distinct scalar in `item`, which covers the field names that lead to it.
fn leaves(item: &Value) -> Vec<u64> {
    fn collect(value: &Value, path: u64, leaves: &mut Vec<u64>) {
        let hasher = FixedState::default();
        match value {
            Value::Null => {}
            Value::Array(items) => items.iter().for_each(|item| collect(item, path, leaves)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    collect(value, hasher.hash_one((path, name)), leaves);
                }
            }
            scalar => leaves.push(hasher.hash_one((path, scalar))),
        }
    }
    let mut leaves = Vec::new();
    collect(item, 0, &mut leaves);
    leaves.sort_unstable();
    leaves.dedup();
    leaves
}
