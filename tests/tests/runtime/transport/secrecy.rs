use std::io::{Read, Seek};
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::json;
use tracing_subscriber::util::SubscriberInitExt;
use windlass::{CacheConfig, Cluster, Patch};
use windlass_behaviour::token_of;
use windlass_test::ControlPlane;

const PASSWORD: &str = "correct-horse-battery";

#[tokio::test]
async fn neither_token_nor_secret_reaches_a_log_an_error_or_a_metric() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let namespace = plane.namespace().await;
    let user = plane.service_account(&namespace, "keeper").await;
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]});
    plane.grant(&user, [serde_json::from_value::<PolicyRule>(rule)?]).await;

    let mut log = Arc::new(tempfile::tempfile()?);
    // While there is only one subscriber, tracing lets other tests' threads disable call sites.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt().with_env_filter("trace").with_writer(log.clone());
    let _logging = subscriber.finish().set_default();

    let cluster = Cluster::start("test", user.config(), CacheConfig::new())?;
    let (client, key) = (cluster.client(), (&namespace, "vault"));
    let secret = json!({"metadata": {"namespace": namespace, "name": "vault"}, "stringData": {"password": PASSWORD}});
    client.create::<Secret>(&serde_json::from_value::<Secret>(secret)?).await?;
    client.get::<Secret>(key).await?.unwrap();
    for _ in 0..2 {
        client.patch::<Secret>(key, Patch::merge(json!({"misspelt": true}))).await?;
    }

    let mut seen = format!("{:?} {cluster:?} {client:?}", user.config());
    // The server quotes the patch, or the whole patched Secret, in each of these refusals.
    for patch in [
        Patch::merge(json!({"immutable": "not a flag"})),
        Patch::strategic(json!({"data": {"password": {"nested": PASSWORD}}})),
        Patch::strategic(json!({"metadata": {"finalizers": [{"nested": PASSWORD}]}})),
        Patch::apply(json!({"apiVersion": "v1", "kind": "Secret", "stringData": [PASSWORD]})),
    ] {
        let error = client.patch::<Secret>(key, patch).await.unwrap_err();
        assert!(holds_password(&error.status().unwrap().message), "{error}");
        seen += &format!("{:?}", anyhow::Error::from(error));
    }
    seen += &cluster.metrics().render();
    log.rewind()?;
    log.read_to_string(&mut seen)?;

    assert!(seen.contains("TRACE") && seen.contains("Request succeeded"));
    assert_eq!(seen.matches("The API server warns").count(), 1);
    let token = token_of(&user).await;
    let leak =
        seen.lines().find(|line| holds_password(line) || line.contains(&token[token.len() - 20..]));
    assert_eq!(leak, None);
    Ok(())
}

fn holds_password(text: &str) -> bool {
    text.contains(PASSWORD) || text.contains(&BASE64_STANDARD.encode(PASSWORD))
}
