//! What a controller remembers of the children that it applied, so that it need not apply them again.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::cache::{Delta, Form, Informer, Record, Subscription, Uid, Version};
use crate::digest::digest;
use crate::{AsKey, Key, Kind};

pub(super) type ChildId = (Kind, Key);

pub(super) struct Ledger {
    primary: Weak<Informer>,
    pub(super) owned: Vec<Kind>,
    accounts: Mutex<HashMap<Uid, Account>>,
}

pub(super) struct Owner {
    pub(super) key: Key,
    pub(super) uid: Uid,
}

#[derive(Default)]
struct Account {
    applied: HashMap<ChildId, Applied>,
    /// A digest of the children that were wanted at the last pruning.
    pruned_for: Option<u64>,
}

/// Two digests of a declared child. If either is the same, so is the child.
#[derive(Clone, Copy)]
pub(super) struct Intent {
    /// Of the JSON that its type writes, which is quick to make but varies with a `HashMap`'s order.
    pub(super) text: u64,
    /// Of the body of its apply.
    pub(super) body: u64,
}

/// The last apply of a child.
#[derive(Clone, Copy)]
struct Applied {
    intent: Intent,
    uid: Uid,
    version: Version,
    content: Option<u64>,
}

impl Ledger {
    /// The subscription closes each owner's account when the owner goes.
    pub(super) fn open(
        primary: Option<&Arc<Informer>>,
        owned: Vec<Kind>,
    ) -> (Arc<Self>, Option<Subscription>) {
        let followed = primary.filter(|_| !owned.is_empty());
        let primary = primary.map_or_else(Weak::new, Arc::downgrade);
        let ledger = Arc::new(Self { primary, owned, accounts: Mutex::default() });
        let closing = ledger.clone();
        let close = move |delta: &Delta| {
            if delta.new.is_none() {
                closing.accounts.lock().remove(&delta.latest().uid);
            }
        };
        (ledger, followed.map(|informer| informer.listen(Box::new(close))))
    }

    pub(super) fn is_primary(&self, kind: Option<Kind>) -> bool {
        let primary = self.primary.upgrade();
        primary.is_some_and(|primary| kind.is_none_or(|kind| kind.same_objects(primary.kind())))
    }

    /// What was last applied, if applying it again would not change `stored`.
    pub(super) fn standing_intent(
        &self,
        owner: &Owner,
        id: &ChildId,
        stored: &Record,
    ) -> Option<Intent> {
        let last = *self.accounts.lock().get(&owner.uid)?.applied.get(id)?;
        if last.uid != stored.uid {
            return None;
        }
        if last.version != stored.version {
            if last.content? != content(stored)? {
                return None;
            }
            let applied = Applied { version: stored.version, ..last };
            self.update(owner, |account| _ = account.applied.insert(id.clone(), applied));
        }
        Some(last.intent)
    }

    pub(super) fn note_applied(&self, owner: &Owner, id: ChildId, intent: Intent, stored: &Record) {
        let applied =
            Applied { intent, uid: stored.uid, version: stored.version, content: content(stored) };
        self.update(owner, |account| _ = account.applied.insert(id, applied));
    }

    pub(super) fn was_pruned_for(&self, owner: &Owner, wanted: &BTreeSet<ChildId>) -> bool {
        self.accounts.lock().get(&owner.uid).is_some_and(|a| a.pruned_for == Some(digest(wanted)))
    }

    pub(super) fn note_pruned(&self, owner: &Owner, wanted: &BTreeSet<ChildId>) {
        self.update(owner, |account| {
            account.applied.retain(|id, _| wanted.contains(id));
            account.pruned_for = Some(digest(wanted));
        });
    }

    /// An owner that went during its reconcile gets no account, since nothing would close it.
    fn update(&self, owner: &Owner, change: impl FnOnce(&mut Account)) {
        let mut accounts = self.accounts.lock();
        let gone =
            |stored: Option<&Arc<Record>>| stored.is_none_or(|stored| stored.uid != owner.uid);
        let gone =
            self.primary.upgrade().and_then(|i| i.peek(Form::Metadata, owner.key.as_key(), gone));
        if gone != Some(true) {
            change(accounts.entry(owner.uid).or_default());
        }
    }
}

/// A digest of all that an apply could change; `None` if the record lacks some of it.
fn content(record: &Record) -> Option<u64> {
    let mut object = record.exact_json().ok()??;
    object.as_object_mut()?.remove("status");
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    metadata.retain(|name, _| name != "resourceVersion" && name != "managedFields");
    Some(digest(&object))
}
