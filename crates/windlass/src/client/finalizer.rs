//! Adding and removing finalizers.

use std::sync::Arc;

use kube::core::ObjectMeta;

use super::edit::{Guard, Part};
use super::{Client, Ignore};
use crate::cache::Record;
use crate::{AsObject, Error, Metadata, Object, Result};

impl Client {
    /// Adds a finalizer, if the object lacks it. Only its metadata is read and written. It is a
    /// conflict if the object is already being deleted.
    ///
    /// A controller can [do this for you](crate::ControllerBuilder::finalizer).
    pub async fn add_finalizer<K: Object>(
        &self,
        object: &impl AsObject<K>,
        name: &str,
    ) -> Result<()> {
        let result = self.add_finalizers(object.as_object(), &[name]).await?;
        let finalizers = &result.read::<Metadata<K>>()?.metadata.finalizers;
        if finalizers.iter().flatten().any(|other| other == name) {
            return Ok(());
        }
        Err(Error::superseded(format!("add {name} to {}: it is being deleted", result.key)))
    }

    /// Removes a finalizer, if the object has it. It is no error if the object is gone.
    pub async fn remove_finalizer<K: Object>(
        &self,
        object: &impl AsObject<K>,
        name: &str,
    ) -> Result<()> {
        let remove = |metadata: &mut ObjectMeta| {
            metadata.finalizers.iter_mut().for_each(|names| names.retain(|other| other != name));
        };
        match self.edit_metadata(object.as_object(), remove).await.ignore_not_found() {
            Err(error) if !error.is_superseded() => Err(error),
            _ => Ok(()),
        }
    }

    /// Leaves an object that is being deleted as it is: the server allows it no new finalizers.
    pub(crate) async fn add_finalizers<K: Object>(
        &self,
        object: &K,
        names: &[&str],
    ) -> Result<Arc<Record>> {
        self.edit_metadata(object, |metadata| {
            for name in names.iter().filter(|_| metadata.deletion_timestamp.is_none()) {
                let finalizers = metadata.finalizers.get_or_insert_default();
                if !finalizers.iter().any(|other| other == name) {
                    finalizers.push((*name).to_owned());
                }
            }
        })
        .await
    }

    async fn edit_metadata<K: Object>(
        &self,
        object: &K,
        change: impl Fn(&mut ObjectMeta) + Send + Sync,
    ) -> Result<Arc<Record>> {
        let route = self.route_of::<Metadata<K>, K>(object).await?;
        let (key, guard) = (self.key_of(&route, object)?, Guard::same_object(object.meta()));
        let change = |object: &mut Metadata<K>| change(&mut object.metadata);
        Ok(self.edit_part(&route, &key, Part::Main, guard, change).await?.1)
    }
}
