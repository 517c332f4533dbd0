//! What kube-controller-manager does after a write: collects garbage and empties namespaces.
//!
//! Here it is done before the write is answered, so that tests need not wait for it.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use super::kind::{DEFINITIONS, NAMESPACES};
use super::object::{Object, items, text};
use super::store::{Change, Key, Store};
use super::verbs::{DEFINITION_CLEANUP, DeleteOptions, FOREGROUND, ORPHAN, Propagation, is_held};

/// The objects to look at, each listed once.
#[derive(Default)]
pub(super) struct Agenda {
    order: VecDeque<Key>,
    listed: HashSet<Key>,
}

#[derive(PartialEq)]
enum Owner {
    Present,
    /// Being deleted in the foreground.
    Waiting,
    Gone,
}

impl Store {
    /// Notes every object whose fate `change` may have altered.
    pub(super) fn schedule_collection(&mut self, change: &Change) {
        let mut affected = vec![change.key.clone()];
        if let Some(before) = &change.before {
            if change.after.as_ref().is_none_or(|after| after.is_deleting()) {
                affected.extend(self.dependents_of(before));
            }
            affected
                .extend(before.owners().iter().filter_map(|it| self.owner_key(&change.key, it)));
        }
        if change.after.is_none() {
            affected.push(Key::new(NAMESPACES, "", &change.key.namespace));
            affected.push(Key::new(DEFINITIONS, "", &change.key.resource));
        }
        let Agenda { order, listed } = &mut self.agenda;
        order.extend(affected.into_iter().filter(|key| listed.insert(key.clone())));
    }

    pub(super) fn collect_garbage(&mut self) {
        while let Some(key) = self.agenda.order.pop_front() {
            self.agenda.listed.remove(&key);
            match self.objects.get(&key).cloned() {
                Some(object) if object.is_deleting() => self.finalize(&key, &object),
                Some(object) => self.check_owners(&key, &object),
                None => {}
            }
        }
    }

    fn check_owners(&mut self, key: &Key, object: &Value) {
        let states: Vec<_> = object.owners().iter().map(|it| self.owner(key, it)).collect();
        if states.iter().all(|state| *state == Owner::Present) {
            return;
        }
        if states.contains(&Owner::Present) {
            let owners = object.owners().iter().zip(&states);
            let kept: Vec<_> =
                owners.filter(|it| *it.1 == Owner::Present).map(|it| it.0.clone()).collect();
            return self.edit(key, |object| object.set_meta("ownerReferences", kept));
        }
        let is_waited_for =
            states.contains(&Owner::Waiting) && self.dependents_of(object).next().is_some();
        let policy = if is_waited_for || object.has_finalizer(FOREGROUND) {
            Propagation::Foreground
        } else if object.has_finalizer(ORPHAN) {
            Propagation::Orphan
        } else {
            Propagation::Background
        };
        self.discard(key, policy);
    }

    /// Does the work that the built-in finalizers of `object` stand for, and lifts those that are done.
    fn finalize(&mut self, key: &Key, object: &Value) {
        let uid = object.meta("uid");
        if object.has_finalizer(ORPHAN) {
            for dependent in self.dependents_of(object).collect::<Vec<_>>() {
                self.edit(&dependent, |dependent| {
                    let others = dependent.owners().iter().filter(|owner| owner["uid"] != uid);
                    dependent.set_meta("ownerReferences", others.cloned().collect::<Vec<_>>());
                });
            }
            self.edit(key, |object| object.toggle_finalizer(ORPHAN, false));
        }
        if object.has_finalizer(FOREGROUND) {
            let blocks = |owner: &Value| owner["uid"] == uid && owner["blockOwnerDeletion"] == true;
            let mut dependents =
                self.dependents_of(object).filter_map(|key| self.objects.get(&key));
            let is_blocked = dependents.any(|dependent| dependent.owners().iter().any(blocks));
            drop(dependents);
            if !is_blocked {
                self.edit(key, |object| object.toggle_finalizer(FOREGROUND, false));
            }
        }
        if key.resource == NAMESPACES && self.empty(|inside| inside.namespace == key.name) {
            let others =
                items(&object["spec"]["finalizers"]).iter().filter(|it| *it != "kubernetes");
            let others: Vec<_> = others.cloned().collect();
            self.edit(key, |namespace| namespace["spec"].set("finalizers", others));
        }
        if key.resource == DEFINITIONS && self.empty(|inside| inside.resource == key.name) {
            self.edit(key, |crd| crd.toggle_finalizer(DEFINITION_CLEANUP, false));
        }
    }

    /// Deletes the objects that `is_inside` picks, and says whether they are all gone.
    fn empty(&mut self, is_inside: impl Fn(&Key) -> bool) -> bool {
        let standing = self.objects.iter().filter(|(key, it)| is_inside(key) && !it.is_deleting());
        for key in standing.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.discard(&key, Propagation::Background);
        }
        !self.objects.keys().any(is_inside)
    }

    fn discard(&mut self, key: &Key, policy: Propagation) {
        match self.objects.get(key).and_then(|object| self.kind_of(object)) {
            // It fails only on options that these are not.
            Some(kind) => _ = self.delete(&kind, key, &DeleteOptions::with(policy)),
            None => self.remove(key),
        }
    }

    fn edit(&mut self, key: &Key, change: impl FnOnce(&mut Value)) {
        let Some(old) = self.objects.get(key).cloned() else { return };
        let mut new = Value::clone(&old);
        change(&mut new);
        if new.is_deleting() && !is_held(key, &new) {
            self.remove(key);
        } else if new != *old {
            if let Some(kind) = self.kind_of(&new) {
                super::fields::forget_removed(&kind, &old, &mut new);
            }
            self.put(key, new);
        }
    }

    fn dependents_of(&self, owner: &Value) -> impl Iterator<Item = Key> {
        self.dependents.get(owner.meta("uid")).into_iter().flatten().cloned()
    }

    /// Where the owner would be. `None` if that cannot be told, and then nothing is collected.
    fn owner_key(&self, dependent: &Key, reference: &Value) -> Option<Key> {
        let kind = self.kind_of(reference)?;
        let namespace = if kind.namespaced { &dependent.namespace } else { "" };
        let is_reachable = !kind.namespaced || !namespace.is_empty();
        is_reachable.then(|| Key::new(kind.storage(), namespace, text(&reference["name"])))
    }

    fn owner(&self, dependent: &Key, reference: &Value) -> Owner {
        let Some(key) = self.owner_key(dependent, reference) else { return Owner::Present };
        match self.objects.get(&key).filter(|owner| reference["uid"] == owner.meta("uid")) {
            Some(owner) if owner.is_deleting() && owner.has_finalizer(FOREGROUND) => Owner::Waiting,
            Some(_) => Owner::Present,
            None => Owner::Gone,
        }
    }
}
