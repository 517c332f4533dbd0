//! What the cache holds, and how.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use smol_str::SmolStr;
use windlass_wire::{Encoding, Schema};

use super::namespaces::Changing;
use super::{Affinity, Form, NamespaceList, View};
use crate::error::invalid;
use crate::object::Endpoint;
use crate::{Error, FieldSelector, Kind, LabelSelector, Object, Query, Result};

/// Settings for a whole [`Cache`](super::Cache).
///
/// Without any, the cache holds the kinds that are watched or indexed, in all namespaces.
///
/// ```
/// use k8s_openapi::api::core::v1::{Pod, Secret};
/// use windlass::{CacheConfig, CacheOptions};
///
/// let config = CacheConfig::new()
///     .defaults(CacheOptions::new().namespaces(["shop", "billing"]))
///     .kind::<Secret>(CacheOptions::new().labels("app.kubernetes.io/managed-by=shop"))
///     .kind::<Pod>(CacheOptions::new().transform(|pod: &mut Pod| pod.spec = None));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CacheConfig {
    defaults: CacheOptions,
    pub(super) declared: BTreeMap<Kind, (View, CacheOptions)>,
    never: Vec<Kind>,
    pub(super) on_first_read: bool,
    pub(super) decoded_budget: usize,
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self::new()
    }
}

impl CacheConfig {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            defaults: CacheOptions::new(),
            declared: BTreeMap::new(),
            never: Vec::new(),
            on_first_read: false,
            decoded_budget: 4 << 20,
        }
    }

    /// Options for every kind. Each one that a kind sets itself replaces the default.
    pub fn defaults(mut self, options: CacheOptions) -> Self {
        self.defaults = options;
        self
    }

    /// Caches `K` with these options, whether or not a controller watches it.
    pub fn kind<K: Object<DynamicType = ()>>(self, options: CacheOptions) -> Self {
        self.declare(View::of::<K>(), options)
    }

    /// Like [`kind`](Self::kind), for a kind that has no Rust type.
    pub fn dynamic_kind(self, kind: Kind, options: CacheOptions) -> Self {
        self.declare(View::dynamic(kind), options)
    }

    fn declare(mut self, view: View, options: CacheOptions) -> Self {
        self.declared.insert(view.kind.clone(), (view, options));
        self
    }

    /// Sends every read of `K` to the server, even if `K` is watched.
    pub fn never<K: Resource<DynamicType = ()>>(mut self) -> Self {
        self.never.push(Kind::of::<K>());
        self
    }

    /// Starts caching a kind when it is first read, as Go does. One `get` of a Secret then loads
    /// every Secret, and needs the right to list and watch them.
    pub fn cache_on_first_read(mut self) -> Self {
        self.on_first_read = true;
        self
    }

    /// Roughly how many bytes to spend on keeping recently read objects decoded. The default is 4 MiB.
    pub fn decoded_budget(mut self, bytes: usize) -> Self {
        self.decoded_budget = bytes;
        self
    }

    /// Replaces the default namespaces. One that had a label selector of its own keeps it.
    pub(crate) fn watch_only<'a>(&mut self, namespaces: impl Iterator<Item = &'a str>) {
        self.defaults.changing = None;
        let before = self.defaults.namespaces.take().unwrap_or_default();
        self.defaults = self.defaults.clone().namespaces(namespaces);
        for (name, labels) in self.defaults.namespaces.iter_mut().flatten() {
            *labels = before.get(name).cloned().flatten();
        }
    }

    /// The namespaces that `kind` sets for itself, or else the defaults do. Empty for all.
    pub(crate) fn namespaces_of(&self, kind: Option<&Kind>) -> Option<Vec<String>> {
        let options = match kind {
            Some(kind) => &self.declared.get(kind)?.1,
            None => &self.defaults,
        };
        if options.changing.is_some() {
            return Some(Vec::new());
        }
        Some(options.namespaces.as_ref()?.keys().map(SmolStr::to_string).collect())
    }

    /// Whether some kind is watched in the namespaces that match a selector.
    pub(crate) fn selects_namespaces(&self) -> bool {
        let mut all = self.declared.values().map(|(_, options)| options).chain([&self.defaults]);
        all.any(|options| matches!(options.changing, Some(Changing::Matching(_))))
    }

    pub(crate) fn caches_when_read(&self, kind: &Kind) -> bool {
        self.on_first_read && self.serves_reads(kind)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.defaults.check(None).map_err(|error| error.context("the cache's defaults"))?;
        self.declared.iter().try_for_each(|(kind, (view, options))| {
            options.check(Some(view)).map_err(|error| error.context(format!("cache {kind}")))
        })
    }

    pub(super) fn serves_reads(&self, kind: &Kind) -> bool {
        !self.never.iter().any(|never| never.same_objects(kind))
    }

    pub(super) fn options_for(&self, kind: &Kind) -> CacheOptions {
        let own = self.declared.get(kind).map(|(_, own)| own.clone()).unwrap_or_default();
        let defaults = self.defaults.clone();
        let inherited_namespaces = defaults.namespaces.map(|mut namespaces| {
            // What a kind says of itself is more specific than what a default namespace says.
            if own.labels.is_some() {
                namespaces.values_mut().for_each(|labels| *labels = None);
            }
            namespaces
        });
        let (namespaces, changing) = match (own.namespaces, own.changing) {
            (None, None) => (inherited_namespaces, defaults.changing),
            chosen => chosen,
        };
        CacheOptions {
            namespaces,
            changing,
            labels: own.labels.or(defaults.labels),
            fields: own.fields.or(defaults.fields),
            transform: own.transform.or(defaults.transform),
            resync: own.resync.or(defaults.resync),
            keep_decoded: own.keep_decoded.or(defaults.keep_decoded),
            keep_managed_fields: own.keep_managed_fields.or(defaults.keep_managed_fields),
            affinity: own.affinity,
            error: None,
        }
    }
}

/// How one kind is cached, or every kind by default. See [`CacheConfig`].
///
/// A malformed option is reported when the manager is built.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CacheOptions {
    /// Each namespace with the label selector that it has of its own. Empty for all namespaces.
    namespaces: Option<BTreeMap<SmolStr, Option<LabelSelector>>>,
    pub(super) changing: Option<Changing>,
    labels: Option<LabelSelector>,
    fields: Option<FieldSelector>,
    pub(super) transform: Option<Transform>,
    pub(super) resync: Option<Duration>,
    pub(super) keep_decoded: Option<bool>,
    pub(super) keep_managed_fields: Option<bool>,
    pub(super) affinity: Option<Affinity>,
    error: Option<Error>,
}

impl CacheOptions {
    /// Options that set nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Watches these namespaces, each on its own, so that only their Roles are needed. A list across
    /// namespaces then covers just these, and a read in any other goes to the server.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let listed = self.namespaces.get_or_insert_default();
        listed.extend(namespaces.into_iter().map(|name| (SmolStr::new(name), None)));
        if listed.is_empty() || listed.contains_key("") {
            let cause = "the list of namespaces is empty, or holds an empty name";
            self.error.get_or_insert(invalid(cause));
        }
        self
    }

    /// Also watches `namespace`, with a label selector of its own in place of the general one.
    pub fn namespace_with_labels(
        mut self,
        namespace: &str,
        selector: impl TryInto<LabelSelector, Error: Into<Error>>,
    ) -> Self {
        self = self.namespaces([namespace]);
        let selector = self.accept(selector);
        self.namespaces.get_or_insert_default().insert(namespace.into(), selector);
        self
    }

    /// Like [`namespaces`](Self::namespaces), for a list that changes while the manager runs.
    ///
    /// When a namespace leaves, its objects are no longer reconciled. They do not count as deleted.
    pub fn namespaces_in(self, list: &NamespaceList) -> Self {
        Self { changing: Some(Changing::Listed(list.clone())), ..self }
    }

    /// Like [`namespaces_in`](Self::namespaces_in), for the namespaces whose labels match. It needs
    /// the right to list and watch Namespaces.
    pub fn namespaces_matching(
        mut self,
        selector: impl TryInto<LabelSelector, Error: Into<Error>>,
    ) -> Self {
        self.changing = self.accept(selector).map(Changing::Matching);
        self
    }

    /// Watches all namespaces, whatever the defaults say.
    pub fn all_namespaces(mut self) -> Self {
        self.namespaces = Some(BTreeMap::new());
        self
    }

    /// Holds only the objects that match. Cached reads do not see the others.
    pub fn labels(mut self, selector: impl TryInto<LabelSelector, Error: Into<Error>>) -> Self {
        self.labels =
            self.accept(selector).map(|new| self.labels.take().unwrap_or_default().and(new));
        self
    }

    /// Holds only the objects that match. Cached reads do not see the others.
    pub fn fields(mut self, selector: impl TryInto<FieldSelector, Error: Into<Error>>) -> Self {
        self.fields =
            self.accept(selector).map(|new| self.fields.take().unwrap_or_default().and(new));
        self
    }

    /// Changes each object before it is stored, usually to drop what is never read. Writes do not
    /// erase what it drops. Selectors and the `*_changed` predicates see the object as it arrived;
    /// [`Predicate::changed`](crate::Predicate::changed) and handlers see the result.
    ///
    /// In the defaults, `K` must be `DynamicObject`.
    pub fn transform<K: Object>(mut self, change: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        self.transform = Some(Transform {
            kind: Endpoint::of::<K>().map(|endpoint| endpoint.kind),
            form: Form::needed_by::<K>,
            apply: Arc::new(move |schema, encoding, bytes| {
                let mut object: K = schema.decode(encoding, bytes).map_err(|e| e.to_string())?;
                change(&mut object);
                serde_json::to_vec(&object).map_err(|error| error.to_string())
            }),
        });
        self
    }

    /// Replays every stored object to its handlers this often, give or take a tenth, without asking
    /// the server. The default is 10 hours; zero turns it off.
    pub fn resync(mut self, period: Duration) -> Self {
        self.resync = Some(period);
        self
    }

    /// Keeps each object decoded once it was read, outside the budget. It suits a kind that is
    /// read all over and often, and takes about twenty times the memory.
    ///
    /// Unless this is set either way, a kind stays decoded just while lists of at least half of its
    /// objects follow each other within ten seconds.
    pub fn keep_decoded(mut self, keep: bool) -> Self {
        self.keep_decoded = Some(keep);
        self
    }

    /// Keeps `metadata.managedFields`, which is otherwise cut out on arrival.
    pub fn keep_managed_fields(mut self, keep: bool) -> Self {
        self.keep_managed_fields = Some(keep);
        self
    }

    /// Has a [sharded](crate::ManagerBuilder::sharded) replica store only the objects whose key is
    /// its own. Reads of any other go to the server, and so does every list.
    ///
    /// The kind can then only be the primary kind of controllers. Any other watch of it, an index or
    /// a stream of its changes is refused, with or without sharding.
    pub fn follow_shard(self) -> Self {
        Self { affinity: Some(Affinity::Own), ..self }
    }

    /// Like [`follow_shard`](Self::follow_shard), for a kind that controllers of `O` own: a replica
    /// stores the objects that are controlled by one of its `O`s, and answers
    /// [`Query::owned_by`] for those.
    pub fn follow_shard_of<O: Object<DynamicType = ()>>(self) -> Self {
        Self { affinity: Endpoint::of::<O>().map(Affinity::Controller), ..self }
    }

    fn accept<T>(&mut self, selector: impl TryInto<T, Error: Into<Error>>) -> Option<T> {
        selector.try_into().map_err(|error| _ = self.error.get_or_insert(error.into())).ok()
    }

    fn check(&self, view: Option<&View>) -> Result<()> {
        let refuse = |cause: String| Err(invalid(cause));
        if let Some(kind) = self.transform.as_ref().and_then(|transform| transform.kind.as_ref())
            && view.is_none_or(|view| view.kind != *kind)
        {
            return refuse(format!("the transform is for {kind} alone"));
        }
        let cluster_scoped = view.and_then(|v| v.endpoint.as_ref()).is_some_and(|e| !e.namespaced);
        let listed = self.namespaces.as_ref().is_some_and(|listed| !listed.is_empty());
        if cluster_scoped && (listed || self.changing.is_some()) {
            return refuse("a cluster-scoped kind has no namespaces".into());
        }
        match &self.affinity {
            Some(_) if view.is_none() => return refuse("only a kind can follow the shard".into()),
            Some(Affinity::Controller(owner)) if cluster_scoped && owner.namespaced => {
                return refuse(format!("{} cannot own a cluster-scoped kind", owner.kind));
            }
            _ => {}
        }
        if self.namespaces.is_some() && self.changing.is_some() {
            return refuse("the namespaces cannot be both fixed and changing".into());
        }
        self.error.clone().map_or(Ok(()), Err)
    }

    /// What each watch of a kind with these options covers.
    pub(super) fn scopes(&self, namespaced: bool) -> Vec<Query> {
        match self.namespaces.as_ref().filter(|listed| namespaced && !listed.is_empty()) {
            Some(listed) => listed
                .iter()
                .map(|(name, labels)| self.scope(Query::in_namespace(name), labels))
                .collect(),
            None => vec![self.scope(Query::all(), &None)],
        }
    }

    /// `query` with the selectors of these options, or with `labels` in place of theirs.
    pub(super) fn scope(&self, query: Query, labels: &Option<LabelSelector>) -> Query {
        let labels = labels.as_ref().or(self.labels.as_ref()).cloned().unwrap_or_default();
        query.labels(labels).fields(self.fields.clone().unwrap_or_default())
    }
}

#[derive(Clone)]
pub(super) struct Transform {
    kind: Option<Kind>,
    pub(super) form: fn(&Kind) -> Form,
    pub(super) apply: Arc<ApplyTransform>,
}

type ApplyTransform = dyn Fn(&Schema, Encoding, &[u8]) -> Result<Vec<u8>, String> + Send + Sync;

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transform").field("kind", &self.kind).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret};

    use super::*;

    #[test]
    fn the_most_specific_setting_wins() {
        let config = CacheConfig::new()
            .defaults(
                CacheOptions::new()
                    .labels("all")
                    .namespaces(["a"])
                    .namespace_with_labels("b", "of-b"),
            )
            .kind::<Pod>(CacheOptions::new().labels("of-pods"))
            .kind::<Secret>(CacheOptions::new().all_namespaces().labels(""));
        let scopes = |kind, namespaced| -> Vec<String> {
            let scopes = config.options_for(&kind).scopes(namespaced);
            scopes.iter().map(|scope| format!("{}:{}", scope.namespace, scope.labels)).collect()
        };

        assert_eq!(scopes(Kind::of::<ConfigMap>(), true), ["a:all", "b:of-b"]);
        assert_eq!(scopes(Kind::of::<Pod>(), true), ["a:of-pods", "b:of-pods"]);
        assert_eq!(scopes(Kind::of::<Secret>(), true), [":"]);
        assert_eq!(scopes(Kind::of::<Node>(), false), [":all"]);
    }

    #[test]
    fn options_that_cannot_work_are_refused_by_name() {
        let (config, options) = (CacheConfig::new, CacheOptions::new);
        for (config, cause) in [
            (config().kind::<Pod>(options().labels("a b")), "cache Pod: malformed label selector"),
            (config().kind::<Node>(options().namespaces(["a"])), "cluster-scoped"),
            (config().defaults(options().namespaces([""])), "empty name"),
            (config().defaults(options().namespaces(["a"]).namespaces_matching("b")), "both fixed"),
            (config().defaults(options().follow_shard()), "only a kind"),
            (config().kind::<Node>(options().follow_shard_of::<Pod>()), "Pod cannot own"),
            (config().kind::<Node>(options().namespaces_matching("a")), "cluster-scoped"),
            (config().defaults(options().namespaces_matching("a b")), "malformed label selector"),
            (config().defaults(options().transform(|_: &mut Pod| {})), "for Pod alone"),
        ] {
            let error = config.check().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
