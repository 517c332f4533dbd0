//! A Secret's data and a bearer token stay out of all that an operator shows.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::core::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing_subscriber::util::SubscriberInitExt;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, ErrorKind, Kind};
use windlass_behaviour::{get, object, rule, token_of};
use windlass_test::{Requests, eventually};

use super::rig::rig;

const PASSWORD: &str = "correct-horse-battery";

/// Defines views of a Secret that its data does not fit. serde's own messages would quote the data.
macro_rules! misfits {
    ($($name:ident: $value:ty),*) => {$(
        #[derive(kube::Resource, Clone, Debug, Deserialize, Serialize)]
        #[resource(inherit = Secret)]
        struct $name {
            metadata: ObjectMeta,
            data: BTreeMap<String, $value>,
        }
    )*};
}

misfits!(AsNumber: u32, AsVariant: Choice, AsList: Vec<u8>, AsChecked: Checked);

#[derive(Clone, Debug, Deserialize, Serialize)]
enum Choice {
    Only,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
struct Checked;

impl TryFrom<String> for Checked {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Err(format!("{text} will not do"))
    }
}

async fn errors_of_misfits(client: &Client) -> String {
    let errors = [
        client.get::<AsNumber>("vault").await.unwrap_err(),
        client.get::<AsVariant>("vault").await.unwrap_err(),
        client.list::<AsList>(Query::all()).await.unwrap_err(),
        client.list::<AsChecked>(Query::all()).await.unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Decode), "{errors:?}");
    errors.map(|error| format!("{:?}\n", anyhow::Error::from(error))).concat()
}

#[tokio::test]
async fn nothing_leaks_when_objects_and_replies_do_not_decode() {
    let rig = rig().await;
    let user = rig.plane.service_account(&rig.namespace, "keeper").await;
    rig.plane.grant(&user, [rule("", "secrets", &["*"])]).await;
    // kubectl apply repeats the data in an annotation.
    let metadata = json!({"name": "vault", "annotations": {"applied": PASSWORD}});
    let secret = json!({"metadata": metadata, "stringData": {"password": PASSWORD}});
    let secret = rig.other.create(&object::<Secret>(secret)).await.unwrap();

    let mut log = Arc::new(tempfile::tempfile().unwrap());
    // While there is only one subscriber, tracing lets other tests' threads disable call sites.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt().with_env_filter("trace").with_writer(log.clone());
    let _logging = subscriber.finish().set_default();

    let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces([&rig.namespace]));
    let manager = Manager::builder("keeper").config(rig.proxy.user(&user).await.config());
    let manager = manager.cache(cache).status_address("127.0.0.1:0").build().unwrap();
    let idle = async |_: Arc<AsVariant>, _: Context| Ok(Action::done());
    manager.add(Controller::for_kind::<AsVariant>().reconcile(idle)).unwrap();
    manager.cache().index("any", |_: &AsNumber| ["value"]).unwrap();
    let running = manager.clone();
    tokio::spawn(async move { running.run().await });
    assert!(manager.elected().await);
    let status = async || get(manager.status_address(), "/status.json").await.1;
    let mut seen = eventually(status).satisfies(|page| page.contains("decode Secret")).await;

    let client = manager.client().namespaced(&rig.namespace);
    assert_eq!(client.list_keys::<Secret>(Query::all().indexed("any", "value")).await.unwrap(), []);
    seen += &errors_of_misfits(&client).await;
    seen += &errors_of_misfits(&client.live()).await;
    // This moves the kind from protobuf to JSON.
    client.dynamic(Kind::of::<Secret>()).get::<DynamicObject>("vault").await.unwrap();
    eventually(status).satisfies(|page| page.contains(r#""form":"json""#)).await;
    seen += &errors_of_misfits(&client).await;

    let (whole, token) = (json!(secret).to_string(), token_of(&user).await);
    let json = "application/json";
    for (code, content_type, body) in [
        (200, json, whole[..whole.len() - 9].to_owned()),
        (200, json, format!("{}\n", json!({"type": PASSWORD, "object": secret}))),
        (
            200,
            json,
            format!("{}\n", json!({"metadata": PASSWORD, "items": [{"metadata": [PASSWORD]}]})),
        ),
        (200, "application/vnd.kubernetes.protobuf", format!("k8s\0\x12\x7f{PASSWORD}")),
        (502, "text/html", format!("<pre>Authorization: Bearer {token}\n{whole}</pre>")),
    ] {
        let reply = http::Response::builder().status(code).header("content-type", content_type);
        let broken = rig.proxy.on(Requests::all()).respond(reply.body(body).unwrap());
        rig.proxy.cut();
        seen += &format!("{:?}", client.live().get::<Secret>("vault").await);
        seen += &format!("{:?}", client.live().list::<Secret>(Query::all()).await.unwrap_err());
        let of_the_cache = broken.hits();
        eventually(async || broken.hits() > of_the_cache).await;
        seen += &status().await;
    }

    seen += &format!("{manager:?} {client:?} {}", manager.metrics().render());
    log.rewind().unwrap();
    log.read_to_string(&mut seen).unwrap();
    for sign in ["TRACE", "the reconcile failed", "does not fit its Rust type", "cannot watch"] {
        assert!(seen.contains(sign), "{sign}");
    }
    let bytes = format!("{:?}", &PASSWORD.as_bytes()[..8]);
    let encoded = BASE64_STANDARD.encode(PASSWORD);
    for secret in [PASSWORD, &encoded, bytes.trim_matches(['[', ']']), &token[token.len() - 20..]] {
        assert_eq!(seen.lines().find(|line| line.contains(secret)), None);
    }
}
