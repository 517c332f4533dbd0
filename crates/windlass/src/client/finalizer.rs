//! Adding and removing finalizers.

use super::edit::{Guard, Part};
use super::{Client, Ignore};
use crate::{AsObject, Metadata, Object, Result};

impl Client {
    /// Adds a finalizer, if the object lacks it. Only its metadata is read and written.
    ///
    /// A controller can [do this for you](crate::ControllerBuilder::finalizer).
    pub async fn add_finalizer<K: Object>(
        &self,
        object: &impl AsObject<K>,
        name: &str,
    ) -> Result<()> {
        self.edit_finalizers(object.as_object(), |finalizers| {
            if !finalizers.iter().any(|other| other == name) {
                finalizers.push(name.to_owned());
            }
        })
        .await
    }

    /// Removes a finalizer, if the object has it. It is no error if the object is gone.
    pub async fn remove_finalizer<K: Object>(
        &self,
        object: &impl AsObject<K>,
        name: &str,
    ) -> Result<()> {
        let remove = |finalizers: &mut Vec<String>| finalizers.retain(|other| other != name);
        match self.edit_finalizers(object.as_object(), remove).await.ignore_not_found() {
            Err(error) if !error.is_superseded() => Err(error),
            _ => Ok(()),
        }
    }

    async fn edit_finalizers<K: Object>(
        &self,
        object: &K,
        change: impl Fn(&mut Vec<String>) + Send + Sync,
    ) -> Result<()> {
        let route = self.route_of::<Metadata<K>, K>(object).await?;
        let (key, guard) = (self.key_of(&route, object)?, Guard::same_object(object.meta()));
        let change = |object: &mut Metadata<K>| {
            let finalizers = &mut object.metadata.finalizers;
            change(finalizers.get_or_insert_default());
            finalizers.take_if(|finalizers| finalizers.is_empty());
        };
        self.edit_part(&route, &key, Part::Main, guard, change).await.map(drop)
    }
}
