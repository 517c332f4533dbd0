//! Filters on the changes that trigger a reconcile.

use std::fmt;
use std::ops::Not;
use std::sync::Arc;

use crate::cache::Record;
use crate::{Change, LabelSelector, Object, Snapshot};

/// Decides which changes to a `K` trigger a reconcile.
///
/// The `*_changed` predicates judge updates only. They let creates and deletes through, also when
/// negated with `!`, so that no combination of them hides a deletion.
///
/// ```
/// # use k8s_openapi::api::apps::v1::Deployment;
/// use windlass::Predicate;
///
/// let edited: Predicate<Deployment> =
///     Predicate::generation_changed().or(Predicate::labels_changed());
/// ```
#[must_use]
pub struct Predicate<K>(Arc<Judge<K>>);

/// `None` is no opinion, which lets the change through.
type Judge<K> = dyn Fn(&Change<K>) -> Option<bool> + Send + Sync;

impl<K: Object> Predicate<K> {
    /// Passes the changes for which `passes` holds. It runs on the watch's task, so keep it quick.
    pub fn new(passes: impl Fn(&Change<K>) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |change| Some(passes(change))))
    }

    /// Passes an update of the spec, or the start of a deletion, and not one of status or metadata.
    ///
    /// Some kinds, such as ConfigMap, have no generation; all their updates pass.
    pub fn generation_changed() -> Self {
        Self::update(|old, new| {
            let untracked = new.generation == 0 && old.version != new.version;
            old.generation != new.generation || old.deleting != new.deleting || untracked
        })
    }

    /// Passes every update but a resync.
    pub fn resource_version_changed() -> Self {
        Self::update(|old, new| old.version != new.version)
    }

    /// Passes an update of the labels.
    pub fn labels_changed() -> Self {
        Self::update(|old, new| old.ties.labels().ne(new.ties.labels()))
    }

    /// Passes an update of the annotations.
    pub fn annotations_changed() -> Self {
        Self::update(|old, new| old.annotations_hash != new.annotations_hash)
    }

    /// Passes an update in which `part` differs. This decodes both states; one that does not decode
    /// passes.
    pub fn changed<T: PartialEq>(part: impl Fn(&K) -> T + Send + Sync + 'static) -> Self {
        Self::update(move |old, new| match (old.read::<K>(), new.read::<K>()) {
            (Ok(old), Ok(new)) => part(&old) != part(&new),
            _ => true,
        })
    }

    /// Passes a change if `test` holds before or after it, so that an object which stops
    /// qualifying is reconciled once more.
    pub fn either_state(test: impl Fn(&Snapshot<K>) -> bool + Send + Sync + 'static) -> Self {
        Self::new(move |change| change.before().iter().chain(&change.after()).any(&test))
    }

    /// Passes a change if the labels match before or after it.
    pub fn matching(selector: LabelSelector) -> Self {
        Self::either_state(move |state| selector.matches(|key| state.label(key)))
    }

    /// Passes what both pass.
    pub fn and(self, other: Self) -> Self {
        Self(Arc::new(move |change| match self.0(change) {
            Some(false) => Some(false),
            first => other.0(change).or(first),
        }))
    }

    /// Passes what either passes.
    pub fn or(self, other: Self) -> Self {
        Self(Arc::new(move |change| match self.0(change) {
            Some(false) => other.0(change),
            Some(true) => Some(true),
            None => other.0(change).filter(|passes| *passes),
        }))
    }

    pub(super) fn deletion_started() -> Self {
        Self::new(|change| change.delta.new.as_ref().is_some_and(|new| new.deleting))
    }

    fn update(
        differs: impl Fn(&Arc<Record>, &Arc<Record>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |change| {
            Some(differs(change.delta.old.as_ref()?, change.delta.new.as_ref()?))
        }))
    }

    /// A predicate that panics passes the change: a needless reconcile does less harm than a lost one.
    pub(super) fn passes(&self, change: &Change<K>) -> bool {
        let verdict = crate::panic::contain(|| self.0(change)).unwrap_or_else(|error| {
            tracing::error!(key = %change.key(), error, "a predicate failed");
            None
        });
        verdict != Some(false)
    }
}

impl<K: Object> Not for Predicate<K> {
    type Output = Self;

    fn not(self) -> Self {
        Self(Arc::new(move |change| self.0(change).map(bool::not)))
    }
}

impl<K> Clone for Predicate<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Predicate<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Predicate")
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;
    use crate::Origin;
    use crate::cache::Delta;
    use crate::cache::testing::{Sample, intake};

    /// The first letters of what passes: create, status update, generation, label, annotation,
    /// resync, delete.
    fn passing(predicate: Predicate<ConfigMap>) -> String {
        let old = Sample::new(1, 1);
        let touched = Sample { version: 2, ..old };
        let changes = [
            ('c', None, Some(old)),
            ('s', Some(old), Some(touched)),
            ('g', Some(old), Some(Sample { generation: 2, ..touched })),
            ('l', Some(old), Some(Sample { colour: 1, ..touched })),
            ('a', Some(old), Some(Sample { note: 1, ..touched })),
            ('r', Some(old), Some(old)),
            ('d', Some(old), None),
        ];
        let record = |sample: Option<Sample>| sample.map(|sample| sample.record(&intake(0)));
        let passing = changes.into_iter().filter(|&(_, old, new)| {
            predicate.passes(&Change::new(Delta {
                old: record(old),
                new: record(new),
                origin: Origin::Watch,
            }))
        });
        passing.map(|(letter, ..)| letter).collect()
    }

    #[test]
    fn change_predicates_judge_updates_only() {
        assert_eq!(passing(Predicate::generation_changed()), "cgd");
        assert_eq!(passing(Predicate::labels_changed()), "cld");
        assert_eq!(passing(Predicate::annotations_changed()), "cad");
        assert_eq!(passing(Predicate::resource_version_changed()), "csglad");
        assert_eq!(passing(Predicate::changed(|map: &ConfigMap| map.metadata.generation)), "cgd");
        assert_eq!(passing(!Predicate::generation_changed()), "cslard");
    }

    #[test]
    fn a_selector_passes_the_update_that_leaves_it() {
        let coloured =
            |colour| Predicate::matching(LabelSelector::equals("colour", colour).unwrap());
        assert_eq!(passing(coloured("0")), "csglard");
        assert_eq!(passing(coloured("1")), "l");
        assert_eq!(passing(coloured("0").and(Predicate::generation_changed())), "cgd");
        assert_eq!(passing(Predicate::labels_changed().and(coloured("1"))), "l");
        assert_eq!(passing(Predicate::generation_changed().or(coloured("1"))), "cgld");
        assert_eq!(passing(coloured("1").or(Predicate::generation_changed())), "cgld");
    }

    #[test]
    fn a_predicate_that_panics_loses_no_trigger() {
        assert_eq!(passing(Predicate::new(|_| panic!("oops"))), "csglard");
    }
}
