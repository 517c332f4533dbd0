//! Declared children: the reconciler says which objects should exist, and we make it so.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashSet;
use kube::core::DynamicObject;
use parking_lot::Mutex;

use super::Context;
use super::ledger::{ChildId, Intent, Owner};
use crate::cache::{Form, Record, Route, Uid};
use crate::client::{apply_body, to_json};
use crate::digest::digest;
use crate::error::invalid;
use crate::{
    AsObject, Client, DeleteOptions, Error, ErrorKind, Ignore, Key, Kind, Metadata, Object, Query,
    Result,
};

/// Marks a declared child with the name of its controller. Clusters store it, so it cannot change.
const DECLARED_BY: &str = "windlass.io/declared-by";

/// The children that one object should have, from [`Context::children`].
#[must_use = "call `prune` once every child has been applied"]
pub struct Children<'a, O> {
    cx: &'a Context,
    owner: &'a O,
    wanted: Mutex<BTreeSet<ChildId>>,
    /// The applies that have not found out which child they are for.
    unidentified: AtomicUsize,
    /// Kinds whose children cannot be identified, since the server does not know them.
    unserved: Mutex<Vec<Kind>>,
}

impl Context {
    /// Starts declaring the children of `owner`, an object of the controller's primary kind.
    ///
    /// [`apply`](Children::apply) each object that should exist, then [`prune`](Children::prune) the
    /// rest. The controller must [own](super::ControllerBuilder::owns) the kind of each.
    ///
    /// ```
    /// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
    /// # use windlass::prelude::*;
    /// # fn service_for(_: &Deployment) -> Service { Service::default() }
    /// async fn reconcile(app: Arc<Deployment>, cx: Context) -> Outcome {
    ///     let children = cx.children(&app);
    ///     children.apply(service_for(&app)).await?;
    ///     children.prune().await?;
    ///     Ok(Action::done())
    /// }
    /// ```
    pub fn children<'a, O: Object>(&'a self, owner: &'a impl AsObject<O>) -> Children<'a, O> {
        let (wanted, unidentified, unserved) = Default::default();
        Children { cx: self, owner: owner.as_object(), wanted, unidentified, unserved }
    }
}

impl<O: Object> Children<'_, O> {
    /// Makes `child` exist with these fields, controlled by the owner and by default in its
    /// namespace, and gives the stored object.
    ///
    /// This is a forced server-side apply: it undoes others' changes to these fields and leaves all
    /// other fields alone. Nothing is sent if neither `child` nor the stored object, its status
    /// aside, has changed since the last apply. An object of this name that the owner did not make
    /// is an error, and is not touched.
    pub async fn apply<K: Object>(&self, mut child: K) -> Result<Arc<K>> {
        self.unidentified.fetch_add(1, Relaxed);
        let (client, controller) = (self.cx.client(), &self.cx.controller);
        let owner = self.identify_owner()?;
        let route = client.route_of::<K, K>(&child).await.inspect_err(|error| {
            if let (ErrorKind::UnknownKind, Some(kind)) = (error.kind(), Kind::of_object(&child)) {
                self.unserved.lock().push(kind);
                self.unidentified.fetch_sub(1, Relaxed);
            }
        })?;
        let kind = &route.endpoint.kind;
        if !controller.ledger.owned.iter().any(|owned| owned.same_objects(kind)) {
            let name = kind.name();
            return Err(invalid(format!(
                "to declare a {name}, add `.owns::<{name}>()` to the controller"
            )));
        }
        child.set_controller::<O>(self.owner)?;
        child.set_label(DECLARED_BY, &controller.name);
        let id = (kind.clone(), client.key_of(&route, &child)?);
        self.unidentified.fetch_sub(1, Relaxed);
        if !self.wanted.lock().insert(id.clone()) {
            return Err(invalid(format!("{kind} {} is declared twice", id.1)));
        }

        let stored = find(client, &route, &id.1).await?;
        let standing = stored.as_ref().and_then(|stored| {
            Some((stored, controller.ledger.standing_intent(&owner, &id, stored)?))
        });
        let text = digest(&to_json(&child)?);
        if let Some((stored, _)) = standing.filter(|(_, last)| last.text == text) {
            return stored.read();
        }
        let body = apply_body(&route, &child)?;
        let intent = Intent { text, body: digest(&body) };
        if let Some((stored, _)) = standing.filter(|(_, last)| last.body == intent.body) {
            return stored.read();
        }

        if let Some(stored) = stored {
            self.claim(&owner, &stored).await?;
        }
        self.require_alive(self.owner)?;
        let stored = client.force().send_apply(&route, id.1.clone(), None, body).await?;
        controller.ledger.note_applied(&owner, id, intent, &stored);
        stored.read()
    }

    /// Deletes the children that this controller declared for this owner before, and not now.
    ///
    /// Objects that the owner controls for any other reason are left alone. So is a child whose
    /// apply failed; if it failed before the child was identified, this fails and deletes nothing.
    pub async fn prune(self) -> Result<()> {
        let (controller, owner) = (&self.cx.controller, self.identify_owner()?);
        let (wanted, unserved) = (self.wanted.into_inner(), self.unserved.into_inner());
        if self.unidentified.into_inner() > 0 {
            return Err(invalid("nothing is pruned, since a child could not be declared"));
        }
        let query = Query::owned_by::<O>(self.owner).label(DECLARED_BY, &controller.name);
        let is_served = |kind: &&Kind| !unserved.iter().any(|other| other.same_objects(kind));
        for kind in controller.ledger.owned.iter().filter(is_served) {
            let mut client = self.cx.client().dynamic(kind.clone());
            // An optional kind that is not served has no objects.
            let route = client.route::<Metadata<DynamicObject>>().await.ignore_unknown_kind()?;
            let Some(route) = route else { continue };
            // A selector may hide children from the cache. Only a change of plan makes one unwanted.
            if route
                .reader(&query.namespace)
                .is_some_and(|informer| informer.is_narrowed(&query.namespace))
                && !controller.ledger.was_pruned_for(&owner, &wanted)
            {
                client = client.live();
            }
            let of_kind = wanted.iter().filter(|(other, _)| other.same_objects(kind));
            let keys: HashSet<&Key> = of_kind.map(|(_, key)| key).collect();
            let mut unwanted = Vec::new();
            let mut consider = |record: &Arc<Record>| {
                if !record.deleting && !keys.contains(&record.key) {
                    unwanted.push(record.clone());
                }
            };
            client.visit(&route, query.clone(), &mut consider).await.ignore_unknown_kind()?;
            for record in unwanted {
                let Metadata::<DynamicObject> { metadata, .. } = record.decode()?;
                // If it has changed since, it may no longer be ours.
                let unchanged = DeleteOptions::new()
                    .if_resource_version(metadata.resource_version.clone().unwrap_or_default());
                client.delete_if_present(&route, &metadata, unchanged).await?;
            }
        }
        controller.ledger.note_pruned(&owner, &wanted);
        Ok(())
    }

    fn identify_owner(&self) -> Result<Owner> {
        if !self.cx.controller.ledger.is_primary(Kind::of_object(self.owner)) {
            return Err(invalid("only an object of the controller's primary kind has children"));
        }
        let uid =
            self.owner.meta().uid.as_deref().ok_or_else(|| invalid("the owner has no uid"))?;
        Ok(Owner { key: self.owner.key(), uid: Uid::new(uid) })
    }

    /// Checks that the owner may take `stored` as its child.
    async fn claim(&self, owner: &Owner, stored: &Record) -> Result<()> {
        let taken = |by: &str| {
            let message = format!("{} {} exists already, and {by}", stored.kind(), stored.key);
            Error::new(ErrorKind::AlreadyOwned, message)
        };
        match stored.ties.controller() {
            Some(controller) if controller.uid == owner.uid => Ok(()),
            Some(controller) => {
                Err(taken(&format!("is controlled by another owner, {}", controller.name)))
            }
            None if stored.ties.label(DECLARED_BY) != Some(&self.cx.controller.name) => {
                Err(taken("was not declared by this controller"))
            }
            // The collector may be orphaning it for a deletion that the cache has yet to show.
            // Owning it again would get it deleted after all.
            None => {
                match self.cx.primary_client().live().get::<Metadata<O>>(self.owner.key()).await? {
                    Some(owner) if owner.metadata.uid == self.owner.meta().uid => {
                        self.require_alive(&*owner)
                    }
                    _ => Err(Error::superseded(format!("{} has gone", self.owner.key()))),
                }
            }
        }
    }

    fn require_alive(&self, owner: &impl Object) -> Result<()> {
        match owner.is_deleting() {
            true => Err(Error::superseded(format!("{} is being deleted", owner.key()))),
            false => Ok(()),
        }
    }
}

impl<O> fmt::Debug for Children<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Children").field(&*self.wanted.lock()).finish()
    }
}

/// The stored child, also if the cache's selector hides it.
async fn find(client: &Client, route: &Route, key: &Key) -> Result<Option<Arc<Record>>> {
    let cached = client.get_record(route, key).await?;
    let narrowed = route.reader(key.namespace()).is_some_and(|i| i.is_narrowed(key.namespace()));
    if cached.is_some() || !narrowed {
        return Ok(cached);
    }
    client.get_live(route, route.form.max(Form::Protobuf), key).await.ignore_not_found()
}
