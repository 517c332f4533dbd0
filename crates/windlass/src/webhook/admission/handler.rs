//! The traits that users implement, and the thin generic layer around them.

use std::marker::PhantomData;

use futures::future::BoxFuture;
use json_patch::PatchOperation;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Admission, patch};
use crate::webhook::{Denial, Verdict, review};

/// Changes an object before it is validated and stored.
///
/// Any `async fn(&mut K, &Admission) -> Verdict` is one. Implement the trait to keep state.
///
/// The patch that is sent holds only what the defaulter changed. Fields that `K` does not know
/// survive, inside list items too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a defaulter of `{K}`",
    note = "write `async fn default(object: &mut {K}, admission: &Admission) -> Verdict`",
    note = "its future must be `Send`; to keep state, implement `Defaulter` on a struct"
)]
pub trait Defaulter<K>: Send + Sync + 'static {
    /// Edits `object`, or refuses it. The future is dropped if the API server stops waiting.
    fn mutate(&self, object: &mut K, admission: &Admission)
    -> impl Future<Output = Verdict> + Send;
}

/// Allows or refuses a request.
///
/// Any `async fn(&K, &Admission) -> Verdict` is one. Implement the trait to keep state.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a validator of `{K}`",
    note = "write `async fn validate(object: &{K}, admission: &Admission) -> Verdict`",
    note = "its future must be `Send`; to keep state, implement `Validator` on a struct"
)]
pub trait Validator<K>: Send + Sync + 'static {
    /// Judges `object`: the new one, or on a delete the one that is to go. The future is dropped
    /// if the API server stops waiting.
    fn validate(&self, object: &K, admission: &Admission) -> impl Future<Output = Verdict> + Send;
}

mod function {
    /// Names the future of an async function that borrows its arguments, to demand `Send` of it.
    pub trait Handles<O, A>: Fn(O, A) -> Self::Future {
        type Future: Future<Output = super::Verdict> + Send;
    }

    impl<O, A, F, Fut> Handles<O, A> for F
    where
        F: Fn(O, A) -> Fut,
        Fut: Future<Output = super::Verdict> + Send,
    {
        type Future = Fut;
    }
}

#[diagnostic::do_not_recommend]
impl<K: Send + 'static, F> Defaulter<K> for F
where
    F: for<'a> function::Handles<&'a mut K, &'a Admission> + Send + Sync + 'static,
{
    async fn mutate(&self, object: &mut K, admission: &Admission) -> Verdict {
        self(object, admission).await
    }
}

#[diagnostic::do_not_recommend]
impl<K: Sync + 'static, F> Validator<K> for F
where
    F: for<'a> function::Handles<&'a K, &'a Admission> + Send + Sync + 'static,
{
    async fn validate(&self, object: &K, admission: &Admission) -> Verdict {
        self(object, admission).await
    }
}

/// A defaulter or validator of any type. It takes an object's JSON and gives the changes to it.
pub(super) trait Handler: Send + Sync {
    fn call<'a>(&'a self, json: &'a str, admission: &'a Admission) -> BoxFuture<'a, Changes>;
}

pub(super) type Changes = Result<Vec<PatchOperation>, Denial>;

pub(super) struct Defaulting<K, D>(pub(super) D, pub(super) PhantomData<fn(K)>);

impl<K: Serialize + DeserializeOwned + Send, D: Defaulter<K>> Handler for Defaulting<K, D> {
    fn call<'a>(&'a self, json: &'a str, admission: &'a Admission) -> BoxFuture<'a, Changes> {
        Box::pin(async move {
            let mut object: K = match review::decode(json, "object") {
                Ok(object) => object,
                Err(denial) => return undecodable(denial, admission),
            };
            let before = encode(&object, json.len())?;
            self.0.mutate(&mut object, admission).await?;
            patch::of_change(json, &before, &encode(&object, json.len())?)
        })
    }
}

pub(super) struct Validating<K, V>(pub(super) V, pub(super) PhantomData<fn(K)>);

impl<K: DeserializeOwned + Send + Sync, V: Validator<K>> Handler for Validating<K, V> {
    fn call<'a>(&'a self, json: &'a str, admission: &'a Admission) -> BoxFuture<'a, Changes> {
        Box::pin(async move {
            match review::decode::<K>(json, "object") {
                Ok(object) => self.0.validate(&object, admission).await.map(|()| Vec::new()),
                Err(denial) => undecodable(denial, admission),
            }
        })
    }
}

fn encode(object: &impl Serialize, likely_size: usize) -> Result<Vec<u8>, Denial> {
    let mut json = Vec::with_capacity(likely_size + 512);
    serde_json::to_writer(&mut json, object)
        .map_err(|error| Denial::internal(format!("cannot encode the object: {error}")))?;
    Ok(json)
}

fn undecodable(denial: Denial, admission: &Admission) -> Changes {
    // Otherwise a bad object that is already stored could never finish being deleted.
    if admission.only_removes_finalizers() { Ok(Vec::new()) } else { Err(denial) }
}
