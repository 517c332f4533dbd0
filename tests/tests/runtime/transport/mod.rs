//! Connections, credentials and failures, against the real API server.

mod connections;
mod credentials;
mod failures;
mod kubeconfigs;
mod secrecy;

use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ObjectMeta};
use serde_json::Value;
use windlass::Client;
use windlass_test::User;

/// A ConfigMap whose name the server picks, so that a repeated create would show as a second one.
fn unnamed(namespace: &str) -> ConfigMap {
    let metadata = ObjectMeta {
        namespace: Some(namespace.into()),
        generate_name: Some("map-".into()),
        ..ObjectMeta::default()
    };
    ConfigMap { metadata, ..ConfigMap::default() }
}

async fn whoami(client: &Client) -> anyhow::Result<UserInfo> {
    let reviews = Api::<SelfSubjectReview>::all(client.kube_client().await?);
    let review = reviews.create(&Default::default(), &Default::default()).await?;
    Ok(review.status.and_then(|status| status.user_info).unwrap_or_default())
}

/// The user's kubeconfig, to make others from.
async fn settings_of(user: &User) -> Value {
    let output = user.kubectl().args(["config", "view", "--raw", "-o", "json"]).output().await;
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}
