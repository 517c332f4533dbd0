//! An object's labels and owners: what selectors, indexes and handlers look at.

use kube::core::ObjectMeta;
use smol_str::SmolStr;
use windlass_wire::Header;

use super::Uid;
use crate::{Kind, Query};

/// Labels and owners. Siblings usually have the same ones, and then share one copy.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Ties {
    /// Keys and values in turn, sorted by key, end to end.
    text: Box<str>,
    /// Where each key, and its value, ends in `text`.
    ends: Box<[(u32, u32)]>,
    pub(crate) owners: Box<[Owner]>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Owner {
    group: SmolStr,
    kind: SmolStr,
    pub(crate) name: SmolStr,
    pub(crate) uid: Uid,
    pub(crate) controller: bool,
}

impl Owner {
    fn new(api_version: &str, kind: &str, name: &str, uid: &str, controller: bool) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group).into();
        Self { group, kind: kind.into(), name: name.into(), uid: Uid::new(uid), controller }
    }

    pub(crate) fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.name() && self.group == kind.group()
    }
}

impl Ties {
    fn new<'a>(
        labels: impl Iterator<Item = (&'a str, &'a str)> + Clone,
        owners: impl Iterator<Item = Owner>,
    ) -> Self {
        let mut text = String::with_capacity(labels.clone().map(|(k, v)| k.len() + v.len()).sum());
        let mut push = |part| {
            text.push_str(part);
            text.len() as u32 // The wire's limit on an object is far below 4 GiB.
        };
        let ends = labels.map(|(key, value)| (push(key), push(value))).collect();
        Self { text: text.into(), ends, owners: owners.collect() }
    }

    pub(crate) fn of_header(header: &Header<'_>) -> Self {
        let owners = header.owners.iter();
        Self::new(
            header.labels.iter().map(|(key, value)| (&**key, &**value)),
            owners.map(|o| Owner::new(&o.api_version, &o.kind, &o.name, &o.uid, o.controller)),
        )
    }

    pub(crate) fn of_metadata(metadata: &ObjectMeta) -> Self {
        Self::new(
            metadata.labels.iter().flatten().map(|(key, value)| (&**key, &**value)),
            metadata.owner_references.iter().flatten().map(|o| {
                Owner::new(&o.api_version, &o.kind, &o.name, &o.uid, o.controller == Some(true))
            }),
        )
    }

    /// Whether [`Ties::of_header`] would give the same, found without building it.
    pub(crate) fn describes(&self, header: &Header<'_>) -> bool {
        self.labels().eq(header.labels.iter().map(|(key, value)| (&**key, &**value)))
            && self.owners.len() == header.owners.len()
            && self.owners.iter().zip(&header.owners).all(|(ours, theirs)| {
                let group = theirs.api_version.split_once('/').map_or("", |(group, _)| group);
                (&*ours.group, &*ours.kind, &*ours.name) == (group, &*theirs.kind, &*theirs.name)
                    && (ours.uid, ours.controller) == (Uid::new(&theirs.uid), theirs.controller)
            })
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.ends.iter().scan(0, |start, &(key_end, end)| {
            let (start, key_end) = (std::mem::replace(start, end as usize), key_end as usize);
            Some((&self.text[start..key_end], &self.text[key_end..end as usize]))
        })
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }

    pub(crate) fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }

    pub(crate) fn match_labels(&self, query: &Query) -> bool {
        query.labels.matches(|key| self.label(key))
    }

    pub(crate) fn match_owner(&self, query: &Query) -> bool {
        let controller = || self.controller().map(|owner| owner.uid);
        query.owner.as_ref().is_none_or(|uid| controller() == Some(Uid::new(uid)))
    }
}
