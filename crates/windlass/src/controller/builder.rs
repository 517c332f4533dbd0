//! Describing a controller.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::engine::{Blueprint, Placement, Settings};
use super::primary::{Finalizer, Form, OfPrimary, on_object};
use super::queue::Policy;
use super::reconciler::AnyReconciler;
use super::{
    Context, Controller, Outcome, Predicate, RateLimit, Reconciler, Request, Source, Watch,
};
use crate::cache::View;
use crate::{Backoff, Key, Object, Permission};

/// Stands for the primary kind of a controller that has none.
#[derive(Debug)]
pub enum NoPrimary {}

/// A controller that still lacks its reconciler. `K` is its primary kind, and `R` what it queues.
#[must_use]
pub struct ControllerBuilder<K, R = Key> {
    settings: Settings,
    policy: Policy,
    sources: Vec<Source<R>>,
    primary: Option<Watch<K>>,
    finalizers: Vec<Finalizer>,
}

impl Controller {
    /// Reconciles each `K` when it changes. The controller is named after the kind, in lower case.
    pub fn for_kind<K: Object<DynamicType = ()>>() -> ControllerBuilder<K> {
        Self::for_watch(Watch::new())
    }

    /// [`for_kind`](Self::for_kind) with a filter, or for a [dynamic](Watch::dynamic) kind.
    pub fn for_watch<K: Object>(watch: Watch<K>) -> ControllerBuilder<K> {
        let mut builder = ControllerBuilder::new(watch.view.kind.name().to_lowercase());
        builder.settings.primary = Some(watch.view.clone());
        builder.primary = Some(watch);
        builder
    }

    /// A controller with no primary kind, which reconciles whatever its sources ask for.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use windlass::prelude::*;
    ///
    /// let controller = Controller::named("janitor")
    ///     .watches(Source::every(Duration::from_secs(3600), "eu-west"))
    ///     .reconciler(async |region: &str, _: Context| Ok(Action::done()));
    /// ```
    pub fn named<R: Request>(name: &str) -> ControllerBuilder<NoPrimary, R> {
        ControllerBuilder::new(name.to_owned())
    }
}

impl<K, R: Request> ControllerBuilder<K, R> {
    fn new(name: String) -> Self {
        let settings = Settings {
            name,
            primary: None,
            owned: Vec::new(),
            permissions: Vec::new(),
            workers: 1,
            timeout: Duration::from_secs(600),
            rate_limit: None,
            needs_leadership: true,
            single_run: None,
            mistake: None,
            placement: Placement::default(),
        };
        Self {
            settings,
            policy: Policy::default(),
            sources: Vec::new(),
            primary: None,
            finalizers: Vec::new(),
        }
    }

    /// Sets the name that logs and metrics show. It must be unique within a manager, and valid as
    /// the value of a label.
    pub fn name(mut self, name: &str) -> Self {
        name.clone_into(&mut self.settings.name);
        self
    }

    /// Also reconciles what `source` asks for.
    pub fn watches(mut self, source: Source<R>) -> Self {
        self.sources.push(source);
        self
    }

    /// Declares a right that the reconciler needs, for the role in `OPERATOR manifests`.
    ///
    /// These need no declaration: reading a watched kind, writing an owned one, the finalizer,
    /// events, and the status of a primary kind that the operator [defines](crate::Crd).
    pub fn needs(mut self, permission: Permission) -> Self {
        self.settings.permissions.push(permission);
        self
    }

    /// Reconciles up to this many different keys at once. The default is 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers;
        self
    }

    /// Drops a reconcile that runs longer than this, and counts it as failed. The default is 10
    /// minutes; `Duration::MAX` lifts the limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Sets how long a key waits after failing. The default is [`Exponential`](crate::Exponential)'s.
    pub fn backoff(mut self, backoff: impl Backoff) -> Self {
        self.policy.backoff = Box::new(backoff);
        self
    }

    /// Starts reconciles no faster than `limit` allows.
    pub fn rate_limit(mut self, limit: RateLimit) -> Self {
        self.settings.rate_limit = Some(limit);
        self
    }

    /// Waits this long after a trigger, so that those which follow it are served by the same run.
    /// They do not extend the wait.
    pub fn debounce(mut self, period: Duration) -> Self {
        self.policy.debounce = period;
        self
    }

    /// Does not reconcile a key again for a change that its own reconcile made.
    ///
    /// Only a create, `update` or `edit` can be proven to be the cause of an event; other writes
    /// still trigger. A reconciler that takes one step a run must then ask for a requeue.
    pub fn skip_own_writes(mut self) -> Self {
        self.policy.skip_own_writes = true;
        self
    }

    /// Runs on every replica, not only on the leader.
    pub fn on_every_replica(mut self) -> Self {
        self.settings.needs_leadership = false;
        self
    }

    fn build(self, reconciler: Box<dyn AnyReconciler<R>>) -> Controller {
        let Self { settings, policy, sources, .. } = self;
        Controller::new(settings, Blueprint { policy, sources, reconciler })
    }
}

impl<R: Request> ControllerBuilder<NoPrimary, R> {
    /// Finishes the controller.
    pub fn reconciler(self, reconciler: impl Reconciler<R>) -> Controller {
        self.build(Box::new(reconciler))
    }
}

impl<K: Object> ControllerBuilder<K> {
    /// Ignores the changes to the primary kind that `predicate` does not pass. Other watches are
    /// not affected.
    pub fn filter(mut self, predicate: Predicate<K>) -> Self {
        self.primary = self.primary.map(|watch| watch.filter(predicate));
        self
    }

    /// Also reconciles an object when a `C` that it controls changes.
    pub fn owns<C: Object<DynamicType = ()>>(self) -> Self {
        self.owns_watch(Watch::<C>::new())
    }

    /// [`owns`](Self::owns) with a filter, or for a [dynamic](Watch::dynamic) kind.
    pub fn owns_watch<C: Object>(mut self, watch: Watch<C>) -> Self {
        self.settings.owned.push(watch.view.clone());
        self.watches(watch.owned_by(None, true))
    }

    /// Keeps each object from going until `cleanup` has dealt with it.
    ///
    /// The finalizer `name` is added before the reconciler first sees an object. Once the object is
    /// being deleted, `cleanup` runs in the reconciler's place, and the finalizer is removed when it
    /// returns [`Action::done`](super::Action::done). Several finalizers take their turns in order.
    ///
    /// `cleanup` may take any view of the kind. With [`Metadata<K>`](crate::Metadata), an object
    /// that does not decode can still be deleted. A view that needs more than is cached is read from
    /// the server.
    pub fn finalizer<V: Object, Fut>(
        mut self,
        name: &str,
        cleanup: impl Fn(Arc<V>, Context) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        let Some(primary) = &self.settings.primary else { return self };
        self.settings.permissions.push(super::permission_on(primary).edit());
        match View::new::<V>(Some(&primary.kind)) {
            Ok(view) if view.kind == primary.kind => {
                let (name, cleanup) = (name.to_owned(), on_object(cleanup));
                self.finalizers.push(Finalizer { name, cleanup, view });
            }
            _ => {
                let mistake = format!("the finalizer {name} must take a view of {}", primary.kind);
                self.settings.mistake = Some(mistake);
            }
        }
        self
    }

    /// Finishes the controller with a function that is given the object, and is not called for one
    /// that has gone.
    pub fn reconcile<Fut>(
        self,
        reconcile: impl Fn(Arc<K>, Context) -> Fut + Send + Sync + 'static,
    ) -> Controller
    where
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        self.finish(Form::Object(on_object(reconcile)))
    }

    /// Finishes the controller with a [`Reconciler`], which is given the key.
    pub fn reconciler(self, reconciler: impl Reconciler) -> Controller {
        self.finish(Form::Key(Box::new(reconciler)))
    }

    fn finish(mut self, form: Form) -> Controller {
        let (mut primary, finalizers) = (self.primary.take(), std::mem::take(&mut self.finalizers));
        // No filter may keep an object waiting for our finalizer.
        if let Some(Watch { filter, .. }) = primary.as_mut().filter(|_| !finalizers.is_empty()) {
            *filter = filter.take().map(|filter| filter.or(Predicate::deletion_started()));
        }
        self.sources.splice(..0, primary.map(Watch::itself));
        match form {
            Form::Key(reconciler) if finalizers.is_empty() => self.build(reconciler),
            form => self.build(Box::new(OfPrimary::<K> { form, finalizers, kind: PhantomData })),
        }
    }
}

impl<K, R> fmt::Debug for ControllerBuilder<K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ControllerBuilder").field(&self.settings.name).finish()
    }
}
