//! Treating an expected refusal as success.

use crate::{Error, ErrorKind, Result};

/// Turns one expected error of the [`Client`](super::Client) into `None`.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// use windlass::Ignore;
///
/// # async fn example(client: windlass::Client, pod: Pod) -> windlass::Result<()> {
/// client.delete(&pod).await.ignore_not_found()?;
/// # Ok(()) }
/// ```
pub trait Ignore<T> {
    /// Gives `None` if the object does not exist. A missing kind is still an error.
    fn ignore_not_found(self) -> Result<Option<T>>;

    /// Gives `None` if an object of this name exists.
    fn ignore_already_exists(self) -> Result<Option<T>>;

    /// Gives `None` if the server does not serve the kind, as with an
    /// [optional](crate::Watch::optional) one whose CRD is missing.
    fn ignore_unknown_kind(self) -> Result<Option<T>>;
}

impl<T> Ignore<T> for Result<T> {
    fn ignore_not_found(self) -> Result<Option<T>> {
        self.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
    }

    fn ignore_already_exists(self) -> Result<Option<T>> {
        self.map(Some)
            .or_else(|error| if error.is_already_exists() { Ok(None) } else { Err(error) })
    }

    fn ignore_unknown_kind(self) -> Result<Option<T>> {
        let unknown = |error: &Error| error.kind() == ErrorKind::UnknownKind;
        self.map(Some).or_else(|error| if unknown(&error) { Ok(None) } else { Err(error) })
    }
}
