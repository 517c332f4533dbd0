//! What a list asks for.

use smol_str::SmolStr;

use super::{FieldSelector, LabelSelector};
use crate::error::invalid;
use crate::object::Endpoint;
use crate::slot::Slot;
use crate::{AsObject, Error, Object, Result};

/// Which objects to list. Each method narrows the query further; none widens it.
///
/// A malformed part is kept as an error, which the call that takes the query returns before it
/// sends anything.
///
/// ```
/// use windlass::Query;
///
/// let query = Query::in_namespace("shop").labels("tier in (web, api)").label("track", "stable");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    /// Empty for all namespaces.
    pub(crate) namespace: SmolStr,
    pub(crate) labels: LabelSelector,
    pub(crate) fields: FieldSelector,
    /// The uid of the controlling owner.
    pub(crate) owner: Option<SmolStr>,
    /// That owner's slot, for a kind that follows its shard.
    pub(crate) owner_slot: Option<(EndpointOf, Slot)>,
    /// Names of user indexes, each with the value to look up.
    pub(crate) indexed: Vec<(SmolStr, SmolStr)>,
    pub(crate) skip_undecodable: bool,
    /// Whether the caller asked for every object, rather than got there by an empty selector.
    pub(crate) unselective_on_purpose: bool,
    error: Option<Error>,
}

/// Describes a kind only when asked, which few queries are.
type EndpointOf = fn() -> Option<Endpoint>;

impl Query {
    /// Every object, in every namespace that the client covers.
    pub fn all() -> Self {
        Self {
            namespace: SmolStr::default(),
            labels: LabelSelector::default(),
            fields: FieldSelector::default(),
            owner: None,
            owner_slot: None,
            indexed: Vec::new(),
            skip_undecodable: false,
            unselective_on_purpose: false,
            error: None,
        }
    }

    /// Every object in `namespace`. An empty name is an error, and does not mean all namespaces.
    /// A cluster-scoped kind ignores the namespace, as with kubectl.
    pub fn in_namespace(namespace: impl AsRef<str>) -> Self {
        let query = Self { namespace: SmolStr::new(namespace), ..Self::all() };
        if query.namespace.is_empty() { query.refuse("the namespace is empty") } else { query }
    }

    /// The objects that `owner` controls, by its uid.
    pub fn owned_by<K: Object>(owner: &impl AsObject<K>) -> Self {
        let owner = owner.as_object().meta();
        let namespace = owner.namespace.as_deref().unwrap_or_default();
        let slot = Slot::of((namespace, owner.name.as_deref().unwrap_or_default()));
        let (namespace, owner_slot) = (namespace.into(), Some((Endpoint::of::<K> as _, slot)));
        match &owner.uid {
            Some(uid) => Self { namespace, owner: Some(uid.into()), owner_slot, ..Self::all() },
            None => Self::all().refuse("the owner has no uid"),
        }
    }

    /// Keeps the objects that match a [`LabelSelector`], given as text or as the selector in a spec.
    pub fn labels(mut self, selector: impl TryInto<LabelSelector, Error: Into<Error>>) -> Self {
        match selector.try_into() {
            Ok(selector) => self.labels = self.labels.and(selector),
            Err(error) => _ = self.error.get_or_insert(error.into()),
        }
        self
    }

    /// Keeps the objects whose label `key` has `value`.
    pub fn label(self, key: &str, value: &str) -> Self {
        match LabelSelector::equals(key, value) {
            Ok(selector) => self.labels(selector),
            Err(error) => Self { error: self.error.or(Some(error)), ..self },
        }
    }

    /// Keeps the objects that match a [`FieldSelector`].
    ///
    /// Only the server knows what a field other than the name or namespace means, so such a list
    /// is not served from the cache. Use an [index](Self::indexed) for that.
    pub fn fields(mut self, selector: impl TryInto<FieldSelector, Error: Into<Error>>) -> Self {
        match selector.try_into() {
            Ok(selector) => self.fields = self.fields.and(selector),
            Err(error) => _ = self.error.get_or_insert(error.into()),
        }
        self
    }

    /// Keeps the objects that have `value` in the [index](crate::Cache::index) called `index`.
    pub fn indexed(mut self, index: &str, value: impl AsRef<str>) -> Self {
        self.indexed.push((index.into(), SmolStr::new(value)));
        self
    }

    /// Leaves out objects that do not decode, where they would otherwise fail the list.
    pub fn skip_undecodable(mut self) -> Self {
        self.skip_undecodable = true;
        self
    }

    /// Lets [`Client::delete_all`](crate::Client::delete_all) go ahead with no selector.
    pub fn allow_empty_selector(mut self) -> Self {
        self.unselective_on_purpose = true;
        self
    }

    fn refuse(self, cause: &str) -> Self {
        Self { error: Some(invalid(cause)), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }

    /// Whether the server, which knows neither owners nor indexes, can answer this exactly.
    pub(crate) fn suits_server(&self) -> bool {
        self.owner.is_none() && self.indexed.is_empty()
    }

    pub(crate) fn has_selector(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub(crate) fn takes_whole_namespaces(&self) -> bool {
        self.suits_server() && !self.has_selector()
    }

    /// Adds the selectors of `other`.
    pub(crate) fn selected_by(self, other: &Self) -> Self {
        self.labels(other.labels.clone()).fields(other.fields.clone())
    }

    /// The selectors, as the parameters of a URL.
    pub(crate) fn parameters(&self) -> Vec<(&'static str, String)> {
        let selectors = [
            ("labelSelector", self.labels.to_string()),
            ("fieldSelector", self.fields.to_string()),
        ];
        selectors.into_iter().filter(|(_, selector)| !selector.is_empty()).collect()
    }
}
