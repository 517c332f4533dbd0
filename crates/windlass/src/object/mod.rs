//! What Windlass asks of a Rust type that stands for a Kubernetes object.

mod conditions;
mod definition;
mod key;
mod kind;
mod metadata;
mod owner;
mod status;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use conditions::Conditions;
pub(crate) use definition::completed;
pub use definition::definition_of;
pub use key::{AsKey, Key};
pub(crate) use kind::Endpoint;
pub use kind::Kind;
pub use metadata::Metadata;
pub use status::WithStatus;

use crate::Result;

/// A view of a Kubernetes object. It is implemented for every type that qualifies:
///
/// - the kinds of `k8s-openapi`, and those of `#[derive(kube::CustomResource)]`;
/// - [`Metadata<K>`], for the metadata alone;
/// - a slim struct of your own with `#[derive(kube::Resource)]`, for a few fields of a kind;
/// - `kube::core::DynamicObject`, for a [`Kind`] known only at run time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes object",
    note = "use a kind from k8s-openapi, or derive `kube::CustomResource` on a spec and use the type named by its `kind`",
    note = "for the `Arc` that a read gives, pass `&*object`, or take `&impl AsObject<K>`",
    note = "an object must also be `Clone`, `Serialize` and `Deserialize`"
)]
pub trait Object:
    Resource<Scope: 'static> + Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
    /// The object's name, or `""` if it has none yet.
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// The object's namespace and name.
    fn key(&self) -> Key {
        Key::new(self.meta().namespace.as_deref().unwrap_or_default(), self.name())
    }

    /// The value of one label.
    fn label(&self, key: &str) -> Option<&str> {
        self.meta().labels.as_ref()?.get(key).map(String::as_str)
    }

    /// The value of one annotation.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Adds a label, or replaces its value.
    fn set_label(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.meta_mut().labels.get_or_insert_default().insert(key.into(), value.into());
    }

    /// Adds an annotation, or replaces its value.
    fn set_annotation(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.meta_mut().annotations.get_or_insert_default().insert(key.into(), value.into());
    }

    /// Whether the object was deleted and is waiting for its finalizers or grace period.
    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// Makes `owner` this object's controller, so that the object is collected with it and
    /// triggers its reconciles. An object without a namespace takes its owner's.
    ///
    /// Fails if another object controls this one (an earlier owner of the same name included), if
    /// `owner` has no uid, or if a namespaced `owner` is outside this object's namespace.
    fn set_controller<O: Object>(&mut self, owner: &impl AsObject<O>) -> Result<()> {
        owner::set(self, owner.as_object(), true)
    }

    /// Adds `owner` as an ordinary owner, with the checks of [`set_controller`](Self::set_controller).
    /// A reference to it that exists already keeps its flags.
    fn add_owner<O: Object>(&mut self, owner: &impl AsObject<O>) -> Result<()> {
        owner::set(self, owner.as_object(), false)
    }

    /// Removes the reference to `owner`, and says whether there was one.
    fn remove_owner<O: Object>(&mut self, owner: &impl AsObject<O>) -> bool {
        let owned = self.has_owner(owner);
        if let Some(references) = &mut self.meta_mut().owner_references {
            references.retain(|reference| !owner::refers_to(reference, owner.as_object().meta()));
        }
        owned
    }

    /// Whether `owner`, by its uid, is among this object's owners.
    fn has_owner<O: Object>(&self, owner: &impl AsObject<O>) -> bool {
        let mut references = self.meta().owner_references.iter().flatten();
        references.any(|reference| owner::refers_to(reference, owner.as_object().meta()))
    }

    /// The reference to this object's controller, if it has one.
    fn controller_reference(&self) -> Option<&OwnerReference> {
        owner::controller(self.meta())
    }

    /// Whether `owner`, by its uid, is this object's controller.
    fn is_controlled_by<O: Object>(&self, owner: &impl AsObject<O>) -> bool {
        self.controller_reference()
            .is_some_and(|reference| owner::refers_to(reference, owner.as_object().meta()))
    }
}

#[diagnostic::do_not_recommend]
impl<K> Object for K where
    K: Resource<Scope: 'static> + Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
}

/// An object, plain or in the `Arc` that a read gives.
pub trait AsObject<K>: Sync {
    /// The object itself.
    fn as_object(&self) -> &K;
}

impl<K: Object> AsObject<K> for K {
    fn as_object(&self) -> &K {
        self
    }
}

impl<K: Object> AsObject<K> for Arc<K> {
    fn as_object(&self) -> &K {
        self
    }
}
