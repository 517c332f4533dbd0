//! The service account, and the least rights that it needs.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::Install;
use super::options::Exposure;
use super::webhooks::Webhooks;
use crate::error::invalid;
use crate::names::is_label;
use crate::object::Endpoint;
use crate::permission::Place;
use crate::webhook::CertificateRights;
use crate::{Kind, Permission, Result};

pub(super) const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// What a rule is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    group: String,
    resource: String,
    names: BTreeSet<String>,
}

/// The verbs that are allowed, sorted so that the order of the declarations does not show.
#[derive(Default)]
struct Rights(BTreeMap<Place, BTreeMap<Target, BTreeSet<String>>>);

struct Deriver<'a> {
    install: &'a Install<'a>,
    definitions: &'a [CustomResourceDefinition],
    rights: Rights,
}

pub(super) fn objects(
    install: &Install<'_>,
    definitions: &[CustomResourceDefinition],
    webhooks: Option<&Webhooks>,
) -> Result<Vec<Value>> {
    let mut deriver = Deriver { install, definitions, rights: Rights::default() };
    deriver.declared()?;
    deriver.built_in()?;
    let mut rights = deriver.rights;
    if let Some(CertificateRights { cluster, namespaced }) =
        webhooks.map(|webhooks| &webhooks.rights)
    {
        cluster.iter().for_each(|rule| rights.add_rule(Place::Cluster, rule));
        namespaced.iter().for_each(|rule| rights.add_rule(Place::OwnNamespace, rule));
    }

    let mut objects = vec![install.object("v1", "ServiceAccount", install.name, json!({}))];
    for place in rights.0.keys() {
        let rules = rights.rules(place);
        if !rules.is_empty() {
            objects.extend(bound_role(install, place, rules));
        }
    }
    Ok(objects)
}

impl Deriver<'_> {
    /// What the user's controllers, watches and declarations call for.
    fn declared(&mut self) -> Result<()> {
        let operator = self.install.operator;
        for watched in operator.cache.watched() {
            self.grant(watched.read())?;
        }
        for permission in operator.permissions.iter().cloned() {
            let reads = permission.grants.iter().any(|grant| {
                grant.subresource.is_none() && ["get", "list"].contains(&&*grant.verb)
            });
            if reads && operator.cache.config().caches_when_read(&permission.kind) {
                self.grant(
                    Permission::new(permission.kind.clone(), permission.endpoint.clone()).read(),
                )?;
            }
            self.grant(permission)?;
        }
        for primary in &operator.reconciled {
            let endpoint = self.endpoint(primary)?;
            let mut versions =
                self.definition(&primary.kind).into_iter().flat_map(|it| &it.spec.versions);
            if versions.any(|it| it.subresources.as_ref().is_some_and(|it| it.status.is_some())) {
                self.grant(primary.clone().edit_status())?;
            }
            // An event goes into the namespace of its object, or else into `default`.
            let places = match endpoint.namespaced {
                true => self.watched_places(&primary.kind),
                false => [Place::Namespace("default".to_owned())].into(),
            };
            self.grant(places.into_iter().fold(events(), Permission::at))?;
        }
        Ok(())
    }

    /// What the manager itself sends.
    fn built_in(&mut self) -> Result<()> {
        let operator = self.install.operator;
        let place = operator.lease_namespace.clone().map_or(Place::OwnNamespace, Place::Namespace);
        let name = operator.lease_name.as_ref().unwrap_or(&operator.name);
        let lease = Permission::on::<Lease>().named(name).at(place.clone());
        self.grant(lease.create().verbs(["get", "update", "watch"]))?;
        if self.install.is_sharded() {
            // Each replica names its own Lease.
            let verbs = ["list", "update", "delete"];
            self.grant(Permission::on::<Lease>().verbs(verbs).at(place.clone()))?;
        }
        self.grant(events().at(place))?;
        self.grant(events())?;
        if operator.cache.config().selects_namespaces() {
            self.grant(Permission::on::<Namespace>().verbs(["list", "watch"]))?;
        }
        if self.install.metrics() == Exposure::Https {
            self.grant(Permission::on::<TokenReview>().create())?;
            self.grant(Permission::on::<SubjectAccessReview>().create())?;
        }
        Ok(())
    }

    fn grant(&mut self, permission: Permission) -> Result<()> {
        let Endpoint { kind, plural, namespaced } = self.endpoint(&permission)?;
        let places = match permission.places {
            _ if !namespaced => [Place::Cluster].into(),
            places if places.is_empty() => self.watched_places(&kind),
            places => places,
        };
        for place in places {
            if let Place::Namespace(name) = &place
                && !is_label(name)
            {
                return Err(invalid(format!(
                    "the rights on {kind}: {name:?} cannot name a namespace"
                )));
            }
            for grant in &permission.grants {
                let resource = match &grant.subresource {
                    Some(subresource) => format!("{plural}/{subresource}"),
                    None => plural.to_string(),
                };
                let names = if grant.nameless { BTreeSet::new() } else { permission.names.clone() };
                let target = Target { group: kind.group().to_owned(), resource, names };
                self.rights.add(place.clone(), target, &grant.verb);
            }
        }
        Ok(())
    }

    /// Where the cache of the deployed operator would watch `kind`.
    fn watched_places(&self, kind: &Kind) -> BTreeSet<Place> {
        let config = self.install.operator.cache.config();
        let namespaces = match config.namespaces_of(Some(kind)) {
            None if self.install.options.namespaced => return [Place::OwnNamespace].into(),
            own => own.or_else(|| config.namespaces_of(None)).unwrap_or_default(),
        };
        if namespaces.is_empty() {
            return [Place::Cluster].into();
        }
        namespaces.into_iter().map(Place::Namespace).collect()
    }

    fn definition(&self, kind: &Kind) -> Option<&CustomResourceDefinition> {
        let mut definitions = self.definitions.iter();
        definitions.find(|it| it.spec.group == kind.group() && it.spec.names.kind == kind.name())
    }

    /// With no server to ask, a dynamic kind's plural must come from another declaration.
    fn endpoint(&self, permission: &Permission) -> Result<Endpoint> {
        let kind = &permission.kind;
        let declared = [permission].into_iter().chain(&self.install.operator.permissions);
        let mut known = declared.filter_map(|permission| permission.endpoint.clone());
        let defined = self.definition(kind).map(|definition| Endpoint {
            kind: kind.clone(),
            plural: definition.spec.names.plural.as_str().into(),
            namespaced: definition.spec.scope == "Namespaced",
        });
        let found = known.find(|endpoint| endpoint.kind.same_objects(kind)).or(defined);
        let found = found.ok_or_else(|| {
            invalid(format!(
                "the plural of {kind} is unknown: declare it with `Permission::on_dynamic`"
            ))
        })?;
        Ok(Endpoint { kind: kind.clone(), ..found })
    }
}

fn events() -> Permission {
    Permission::on::<Event>().verbs(["create", "patch"])
}

impl Rights {
    fn add(&mut self, place: Place, target: Target, verb: &str) {
        self.0.entry(place).or_default().entry(target).or_default().insert(verb.to_owned());
    }

    fn add_rule(&mut self, place: Place, rule: &PolicyRule) {
        let names: BTreeSet<_> = rule.resource_names.iter().flatten().cloned().collect();
        for group in rule.api_groups.iter().flatten() {
            for resource in rule.resources.iter().flatten() {
                let target = Target {
                    group: group.clone(),
                    resource: resource.clone(),
                    names: names.clone(),
                };
                rule.verbs.iter().for_each(|verb| self.add(place.clone(), target.clone(), verb));
            }
        }
    }

    /// Whether a rule for more names or more namespaces allows this already.
    fn is_implied(&self, place: &Place, target: &Target, verb: &str) -> bool {
        let any_name = Target { names: BTreeSet::new(), ..target.clone() };
        let wider = [(&Place::Cluster, target), (&Place::Cluster, &any_name), (place, &any_name)];
        wider.into_iter().filter(|other| *other != (place, target)).any(|(place, target)| {
            self.0
                .get(place)
                .and_then(|rules| rules.get(target))
                .is_some_and(|it| it.contains(verb))
        })
    }

    fn rules(&self, place: &Place) -> Vec<PolicyRule> {
        let rules = self.0[place].iter().map(|(target, verbs)| PolicyRule {
            api_groups: Some(vec![target.group.clone()]),
            resources: Some(vec![target.resource.clone()]),
            resource_names: (!target.names.is_empty())
                .then(|| target.names.iter().cloned().collect()),
            verbs: verbs
                .iter()
                .filter(|verb| !self.is_implied(place, target, verb))
                .cloned()
                .collect(),
            ..Default::default()
        });
        rules.filter(|rule| !rule.verbs.is_empty()).collect()
    }
}

fn bound_role(install: &Install<'_>, place: &Place, rules: Vec<PolicyRule>) -> [Value; 2] {
    // The suffix keeps an operator called `view` or `admin` off the roles of those names.
    let plain = format!("{}-operator", install.name);
    let (kind, name, namespace) = match place {
        Place::Cluster if install.options.namespaced => {
            ("ClusterRole", install.unique("operator"), None)
        }
        Place::Cluster => ("ClusterRole", plain, None),
        Place::OwnNamespace => ("Role", plain, Some(install.namespace)),
        Place::Namespace(other) => ("Role", install.unique("operator"), Some(&**other)),
    };
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": install.name, "namespace": install.namespace}],
    });
    [(kind.to_owned(), json!({"rules": rules})), (format!("{kind}Binding"), binding)].map(
        |(kind, content)| {
            let mut object = install.cluster_object(API_VERSION, &kind, &name, content);
            if let Some(namespace) = namespace {
                object["metadata"]["namespace"] = namespace.into();
            }
            object
        },
    )
}
