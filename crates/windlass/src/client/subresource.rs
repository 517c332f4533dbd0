//! Subresources such as `scale`, `eviction` and `token`.

use std::marker::PhantomData;

use http::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_wire::{Encoding, Schema};

use super::send::{JSON, Write, effect_of};
use super::{Client, Patch, to_json, unserializable};
use crate::cache::{Effect, Form, Route, unreadable};
use crate::transport::Request;
use crate::{AsKey, Key, Object, Result};

/// One subresource of one object, from [`Client::subresource`]. Its reads go to the server.
#[derive(Debug)]
pub struct Subresource<K> {
    client: Client,
    parent: Key,
    name: String,
    kind: PhantomData<fn() -> K>,
}

impl Client {
    /// The subresource `name` of the `K` with this key.
    ///
    /// ```
    /// # use k8s_openapi::api::{apps::v1::Deployment, autoscaling::v1::Scale};
    /// # use windlass::Patch;
    /// # async fn example(client: windlass::Client) -> windlass::Result<()> {
    /// let scale = client.subresource::<Deployment>(("shop", "web"), "scale");
    /// let scaled: Scale = scale.patch(Patch::merge(serde_json::json!({"spec": {"replicas": 3}}))).await?;
    /// # Ok(()) }
    /// ```
    pub fn subresource<K: Object>(&self, key: impl AsKey, name: &str) -> Subresource<K> {
        let (namespace, parent) = key.as_key();
        let parent = Key::new(namespace, parent);
        Subresource { client: self.clone(), parent, name: name.to_owned(), kind: PhantomData }
    }
}

impl<K: Object> Subresource<K> {
    /// Reads it.
    pub async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        let route = self.client.route::<K>().await?;
        let (key, endpoint) = (self.client.key(&route, self.parent.as_key())?, &route.endpoint);
        let getting = async {
            let request = Request::new(Method::GET, endpoint.object_path(&key, Some(&self.name))?);
            let response =
                self.client.cache().services().transport.send(request.accept(JSON)).await?;
            decode(&response.bytes().await?)
        };
        getting
            .await
            .map_err(|e| e.context(format_args!("get {} of {} {key}", self.name, endpoint.kind)))
    }

    /// Posts `body`, such as an `Eviction` or a `TokenRequest`, and gives the reply. A body without a
    /// name takes its parent's.
    pub async fn create<T: DeserializeOwned>(&self, body: &(impl Serialize + Sync)) -> Result<T> {
        self.write("create", Method::POST, JSON, self.named(body)?).await
    }

    /// Replaces it with `body`, and gives the reply.
    pub async fn replace<T: Serialize + DeserializeOwned + Sync>(&self, body: &T) -> Result<T> {
        self.write("replace", Method::PUT, JSON, self.named(body)?).await
    }

    /// Patches or applies it, and gives the reply.
    pub async fn patch<T: DeserializeOwned>(&self, patch: Patch) -> Result<T> {
        self.write("patch", Method::PATCH, patch.content_type, patch.body?).await
    }

    fn named(&self, body: &impl Serialize) -> Result<Vec<u8>> {
        let mut body = serde_json::to_value(body).map_err(unserializable)?;
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry("name").or_insert(self.parent.name().into());
        }
        to_json(&body)
    }

    async fn write<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        method: Method,
        content_type: &'static str,
        body: Vec<u8>,
    ) -> Result<T> {
        let route = self.client.route::<K>().await?;
        let (key, subresource) =
            (self.client.key(&route, self.parent.as_key())?, Some(&*self.name));
        let write = Write { subresource, content_type, ..Write::new(verb, method, key, body) };
        let interpret = |_, reply: &[u8]| Ok((reply.to_vec(), effect(&route, &self.name, reply)?));
        decode(&self.client.write(&route, write, JSON, interpret).await?)
    }
}

/// Most replies are not the parent, although the parent has changed.
fn effect(route: &Route, subresource: &str, reply: &[u8]) -> Result<Effect> {
    Ok(if decode::<Value>(reply)?["kind"] == route.endpoint.kind.name() {
        effect_of(route.reply(Form::Json, Encoding::Json, reply)?)
    } else if subresource == "token" {
        Effect::None
    } else {
        Effect::Unseen
    })
}

fn decode<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    Schema::new("", "").decode(Encoding::Json, reply).map_err(unreadable)
}
