//! The custom kinds that an operator defines.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};

use super::schema;
use super::webhooks::Webhooks;
use crate::error::invalid;
use crate::object::{completed, definition_of};
use crate::{Result, panic};

/// Says that the operator defines a custom kind. Give it to [`Manager::add`](crate::Manager::add).
///
/// `OPERATOR manifests` then prints its definition, and lets the controllers that reconcile it
/// write its status. A running operator installs nothing. A kind with a
/// [`Conversion`](crate::webhook::Conversion) is declared by that, and needs a `Crd` only to adjust
/// its definition.
///
/// ```
/// # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # #[kube(group = "example.com", version = "v1", kind = "Timer")]
/// # pub struct TimerSpec { pub seconds: u64 }
/// use windlass::prelude::*;
///
/// let manager = Manager::builder("timer").build()?;
/// manager.add(Crd::of::<Timer>())?;
/// # windlass::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Crd {
    name: String,
    stored: Generate,
    others: Vec<Generate>,
}

/// Deferred, so that only `manifests` pays for a schema or trips over one.
type Generate = Arc<dyn Fn() -> CustomResourceDefinition + Send + Sync>;

impl Crd {
    /// The definition of `K`, which is the version that is stored. A field
    /// `conditions: Vec<Condition>` becomes a map by `type`, unless it has a list type.
    pub fn of<K: CustomResourceExt + 'static>() -> Self {
        Self {
            name: K::crd_name().to_owned(),
            stored: Arc::new(definition_of::<K>),
            others: Vec::new(),
        }
    }

    /// Also serves the version `K`. With no conversion, the API server changes only `apiVersion`
    /// and drops the fields that a version lacks.
    pub fn version<K: CustomResourceExt + 'static>(mut self) -> Self {
        self.others.push(Arc::new(definition_of::<K>));
        self
    }

    fn definition(&self) -> Result<CustomResourceDefinition, String> {
        let stored = panic::contain(&*self.stored)?;
        let Some(version) = stored.spec.versions.first().filter(|_| !self.others.is_empty()) else {
            return Ok(stored);
        };
        let mut versions = vec![stored.clone()];
        for other in &self.others {
            versions.push(panic::contain(&**other)?);
        }
        kube::core::crd::merge_crds(versions, &version.name).map_err(|error| error.to_string())
    }
}

/// A definition that was built or adjusted by hand. Its conditions are keyed as in [`Crd::of`].
impl From<CustomResourceDefinition> for Crd {
    fn from(definition: CustomResourceDefinition) -> Self {
        let name = definition.name_any();
        Self { name, stored: Arc::new(move || completed(definition.clone())), others: Vec::new() }
    }
}

impl fmt::Debug for Crd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Crd").field(&self.name).finish()
    }
}

/// Each definition once, by name, and checked as a server would.
pub(super) fn definitions(
    declared: &[Crd],
    webhooks: Option<&Webhooks>,
) -> Result<Vec<CustomResourceDefinition>> {
    let refuse = |name: &str, problem: &str| invalid(format!("the CRD {name}: {problem}"));
    let mut by_name = BTreeMap::new();
    for crd in declared {
        let definition = crd.definition().map_err(|problem| refuse(&crd.name, &problem))?;
        if by_name.insert(crd.name.clone(), definition.clone()).is_some_and(|d| d != definition) {
            let problem = "it is declared twice: name further versions with `.version::<K>()`";
            return Err(refuse(&crd.name, problem));
        }
    }
    for converted in webhooks.iter().flat_map(|webhooks| &webhooks.registration.definitions) {
        let name = converted.name_any();
        let mut definition = by_name.remove(&name).unwrap_or_else(|| converted.clone());
        let lacks = |of: &CustomResourceDefinition, version: &str| {
            of.spec.versions.iter().all(|other| other.name != version)
        };
        if let Some(stray) = definition.spec.versions.iter().find(|v| lacks(converted, &v.name)) {
            return Err(refuse(&name, &format!("its conversion lacks {}", stray.name)));
        }
        // What was declared wins, and the conversion adds the rest.
        for version in &converted.spec.versions {
            if lacks(&definition, &version.name) {
                definition.spec.versions.push(version.clone());
            }
        }
        let hub = converted.spec.versions.iter().find(|version| version.storage);
        for version in &mut definition.spec.versions {
            version.storage = hub.is_some_and(|hub| hub.name == version.name);
        }
        definition.spec.conversion.clone_from(&converted.spec.conversion);
        for (key, value) in converted.annotations() {
            definition.annotations_mut().insert(key.clone(), value.clone());
        }
        by_name.insert(name, definition);
    }
    for (name, definition) in &by_name {
        schema::check(definition).map_err(|problem| refuse(name, &problem))?;
    }
    Ok(by_name.into_values().collect())
}
