//! Token reviews.

use k8s_openapi::api::authentication::v1::TokenReview;
use kube::Api;
use serde_json::{Value, json};
use windlass::webhook::{Denial, Endpoint, Identity, TokenRequest};
use windlass_test::ControlPlane;

use super::support::{Served, offline, post, post_raw};

async fn authenticate(request: TokenRequest) -> Result<Option<Identity>, Denial> {
    assert!(!format!("{request:?}").contains(request.token()));
    match request.token() {
        "anns-token" => {
            Ok(Some(Identity::new("ann").uid("7").group("staff").extra("example.com/team", "a")))
        }
        "expired-token" => Err("it has expired".into()),
        "fatal-token" => panic!("a bug"),
        _ => Ok(None),
    }
}

#[tokio::test]
async fn the_api_server_takes_the_identity_that_the_webhook_gives() {
    let served =
        Served::uninstalled([Endpoint::authentication("/authenticate", authenticate)]).await;
    let (ca, file) =
        (served.local.cert_dir().join("ca.crt"), served.local.cert_dir().join("webhook.json"));
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "a", "cluster": {"server": served.local.url() + "/authenticate", "certificate-authority": ca}}],
        "users": [{"name": "a", "user": {}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    });
    std::fs::write(&ca, served.local.ca()).unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let flag = format!("--authentication-token-webhook-config-file={}", file.display());
    let plane = ControlPlane::builder().api_server_flag(flag).start().await.unwrap();

    let ask = async |token: &str| {
        let review: TokenReview =
            serde_json::from_value(json!({"spec": {"token": token}})).unwrap();
        json!(
            Api::all(plane.kube_client())
                .create(&Default::default(), &review)
                .await
                .unwrap()
                .status
        )
    };
    let user = json!({"username": "ann", "uid": "7", "groups": ["staff", "system:authenticated"], "extra": {"example.com/team": ["a"]}});
    assert_eq!(ask("anns-token").await["user"], user);
    assert_ne!(ask("other-token").await["authenticated"], true);
}

#[tokio::test]
async fn anything_wrong_leaves_the_caller_unauthenticated() {
    let server = offline(Endpoint::authentication("/", authenticate));
    let review =
        |token: &str| json!({"apiVersion": "authentication.k8s.io/v1", "spec": {"token": token}});
    assert_eq!(
        post(&server, "/", review("other-token")).await["status"],
        json!({"authenticated": false})
    );

    for (body, cause) in [
        (review("expired-token").to_string(), "it has expired"),
        (review("fatal-token").to_string(), "internal error"),
        (review("").to_string(), "the token is empty"),
        (review(&"x".repeat(1 << 20)).to_string(), "too large"),
        ("[".to_owned(), "cannot decode"),
    ] {
        let reply: Value =
            serde_json::from_slice(post_raw(&server, "/", "application/json", body).await.body())
                .unwrap();
        assert_eq!(reply["status"]["authenticated"], false);
        assert!(reply["status"]["error"].as_str().unwrap().contains(cause), "{reply}");
    }
}
