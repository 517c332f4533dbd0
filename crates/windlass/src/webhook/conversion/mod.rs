//! Converts a custom kind between its versions, through one of them.

mod carry;
mod review;

use std::fmt::{self, Display};
use std::marker::PhantomData;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, Resource};
use serde_json::{Map, Value};

pub(super) use self::review::{MAX_BODY, PATH, answer};
use super::Endpoint;
use super::endpoint::Service;
use crate::error::invalid;
use crate::object::definition_of;
use crate::{Kind, Object, Result};

/// How a custom kind converts between its versions.
///
/// One version is the hub, which is the one stored. Each other is a spoke, and converts to and
/// from the hub by `From` or `TryFrom`. Those need not copy the metadata, nor care for fields that
/// the types do not know: both are carried over.
///
/// ```
/// # mod v1 {
/// #     #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// #     #[kube(group = "example.com", version = "v1", kind = "Timer")]
/// #     pub struct Spec { pub seconds: u64 }
/// # }
/// # mod v2 {
/// #     #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// #     #[kube(group = "example.com", version = "v2", kind = "Timer")]
/// #     pub struct Spec { pub wait: u64 }
/// # }
/// use serde_json::json;
/// use windlass::webhook::Conversion;
///
/// impl From<v1::Timer> for v2::Timer {
///     fn from(old: v1::Timer) -> Self {
///         Self::new("", v2::Spec { wait: old.spec.seconds })
///     }
/// }
///
/// impl From<v2::Timer> for v1::Timer {
///     fn from(new: v2::Timer) -> Self {
///         Self::new("", v1::Spec { seconds: new.spec.wait })
///     }
/// }
///
/// let conversion = Conversion::hub::<v1::Timer>().spoke::<v2::Timer>();
/// let old = json!({
///     "apiVersion": "example.com/v1", "kind": "Timer", "metadata": {"name": "tea"},
///     "spec": {"seconds": 180},
/// });
/// let new = conversion.convert(&old, "example.com/v2")?;
/// assert_eq!((&new["metadata"]["name"], &new["spec"]), (&json!("tea"), &json!({"wait": 180})));
/// # Ok::<(), windlass::Error>(())
/// ```
#[must_use]
pub struct Conversion<Hub = ()> {
    versions: Versions,
    hub: PhantomData<fn(Hub)>,
}

/// A [`Conversion`] without its type.
#[derive(Clone)]
pub(super) struct Versions {
    hub: Version,
    spokes: Vec<Spoke>,
    /// The name of the CustomResourceDefinition.
    pub(super) name: &'static str,
}

#[derive(Clone)]
struct Version {
    kind: Kind,
    definition: fn() -> CustomResourceDefinition,
}

#[derive(Clone)]
struct Spoke {
    version: Version,
    to_hub: Step,
    from_hub: Step,
}

type Step = fn(Value) -> Result<Value, String>;

impl Conversion {
    /// Starts from the version that is stored.
    pub fn hub<Hub: CustomResourceExt + Resource<DynamicType = ()>>() -> Conversion<Hub> {
        let versions =
            Versions { hub: Version::of::<Hub>(), spokes: Vec::new(), name: Hub::crd_name() };
        Conversion { versions, hub: PhantomData }
    }
}

impl<Hub: Object<DynamicType = ()>> Conversion<Hub> {
    /// Adds another version.
    pub fn spoke<S>(mut self) -> Self
    where
        S: Object<DynamicType = ()> + CustomResourceExt + TryFrom<Hub, Error: Display>,
        Hub: TryFrom<S, Error: Display>,
    {
        let spoke =
            Spoke { version: Version::of::<S>(), to_hub: step::<S, Hub>, from_hub: step::<Hub, S> };
        self.versions.spokes.push(spoke);
        self
    }

    /// Converts an object's JSON to `api_version`, just as the webhook does. The error may quote
    /// the object.
    pub fn convert(&self, object: &Value, api_version: &str) -> Result<Value> {
        let converted = self.versions.convert(object.clone(), api_version);
        converted.map_err(invalid)
    }

    /// The `apiVersion` of the hub, and then of each spoke.
    pub fn api_versions(&self) -> Vec<String> {
        self.versions.all().map(|version| version.kind.api_version()).collect()
    }
}

impl<Hub> From<Conversion<Hub>> for Endpoint {
    fn from(conversion: Conversion<Hub>) -> Self {
        Self::new([(PATH.to_owned(), Service::Conversion(vec![conversion.versions].into()))])
    }
}

impl<Hub> fmt::Debug for Conversion<Hub> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Conversion").field(&self.versions.name).finish_non_exhaustive()
    }
}

impl Version {
    fn of<K: CustomResourceExt + Resource<DynamicType = ()>>() -> Self {
        Self { kind: Kind::of::<K>(), definition: definition_of::<K> }
    }
}

impl Versions {
    fn all(&self) -> impl Iterator<Item = &Version> {
        [&self.hub].into_iter().chain(self.spokes.iter().map(|spoke| &spoke.version))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let hub = &self.hub.kind;
        if self.spokes.is_empty() {
            return Err(format!("the conversion of {hub} has no spoke"));
        }
        for (position, Version { kind, .. }) in self.all().enumerate() {
            if !kind.same_objects(hub) {
                return Err(format!("{kind} is not a version of {hub}"));
            }
            if self.all().take(position).any(|earlier| earlier.kind == *kind) {
                return Err(format!("the conversion of {hub} has {} twice", kind.version()));
            }
        }
        Ok(())
    }

    /// One definition with every version, which stores the hub.
    pub(super) fn definition(&self) -> Result<CustomResourceDefinition> {
        let definitions = self.all().map(|version| (version.definition)()).collect();
        kube::core::crd::merge_crds(definitions, self.hub.kind.version())
            .map_err(|error| invalid(format!("merge the versions of {}: {error}", self.name)))
    }

    fn convert(&self, mut object: Value, api_version: &str) -> Result<Value, String> {
        let from = kind_of(&object);
        let to = Kind::new(api_version, from.name());
        let (from_spoke, to_spoke) = (self.spoke(&from)?, self.spoke(&to)?);
        if from == to {
            return Err(format!("it is in {api_version} already"));
        }
        // They are much of an object, and the API server lets no conversion change them.
        let managed = metadata_of(&mut object).and_then(|all| all.remove_entry("managedFields"));
        let hub = match from_spoke {
            Some(spoke) => (spoke.to_hub)(object)?,
            None => object,
        };
        let mut converted = match to_spoke {
            Some(spoke) => (spoke.from_hub)(hub)?,
            None => hub,
        };
        if let Some(metadata) = metadata_of(&mut converted) {
            metadata.extend(managed);
        }
        Ok(converted)
    }

    /// `None` for the hub.
    fn spoke(&self, kind: &Kind) -> Result<Option<&Spoke>, String> {
        let spoke = self.spokes.iter().find(|spoke| spoke.version.kind == *kind);
        if spoke.is_none() && *kind != self.hub.kind {
            return Err(format!(
                "{kind} {} is not a known version of {}",
                kind.version(),
                self.hub.kind
            ));
        }
        Ok(spoke)
    }
}

fn kind_of(object: &Value) -> Kind {
    let field = |name| object[name].as_str().unwrap_or_default();
    Kind::new(field("apiVersion"), field("kind"))
}

fn metadata_of(object: &mut Value) -> Option<&mut Map<String, Value>> {
    object.get_mut("metadata")?.as_object_mut()
}

fn step<From, To>(stored: Value) -> Result<Value, String>
where
    From: Object<DynamicType = ()>,
    To: Object<DynamicType = ()> + TryFrom<From, Error: Display>,
{
    // Decoding the text is slower, but its error names the field.
    let from = From::deserialize(&stored)
        .or_else(|_| windlass_wire::decode_json(stored.to_string().as_bytes()))
        .map_err(|error| error.to_string())?;
    let before = serde_json::to_value(&from).map_err(|error| error.to_string())?;
    let to = To::try_from(from).map_err(|error| error.to_string())?;
    let after = serde_json::to_value(&to).map_err(|error| error.to_string())?;
    let reread = |json: &Value| serde_json::to_value(To::deserialize(json).ok()?).ok();
    Ok(carry::convert(stored, before, after, &reread))
}
