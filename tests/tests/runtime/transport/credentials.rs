use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use windlass::{Client, Config};
use windlass_behaviour::token_of;
use windlass_test::ControlPlane;

use super::{settings_of, whoami};

#[tokio::test]
async fn a_refused_token_is_replaced_from_wherever_it_came() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let namespace = plane.namespace().await;
    let token = token_of(&plane.service_account(&namespace, "robot").await).await;
    let folder = tempfile::tempdir()?;
    let kubeconfig = folder.path().join("kubeconfig");
    let mut settings = settings_of(plane.admin()).await;

    for source in ["token", "tokenFile", "exec"] {
        let mut install = |token: &str| {
            let answer = folder.path().join("answer");
            std::fs::write(&answer, json!({"status": {"token": token}}).to_string())?;
            std::fs::write(folder.path().join("token"), token)?;
            let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "cat", "args": [answer]});
            let user = json!({"token": token, "tokenFile": "token", "exec": plugin});
            settings["users"][0]["user"] = json!({source: user[source]});
            std::fs::write(&kubeconfig, settings.to_string())
        };
        install("revoked")?;
        let client = Client::new(Config::from_kubeconfig(&kubeconfig));
        let refused = client.get::<ConfigMap>((&namespace, "any")).await.unwrap_err();
        assert!(refused.is_unauthorized(), "{source}: {refused}");

        install(&token)?;
        let name = whoami(&client).await?.username.unwrap();
        assert_eq!(name, format!("system:serviceaccount:{namespace}:robot"), "{source}");
    }
    Ok(())
}
