//! Users and service accounts, for tests under real RBAC.

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use super::user::certificate_credentials;
use super::{ControlPlane, Patience, User};
use crate::error::{Doing, OrFail, Result};

const TOKEN_LIFETIME_SECONDS: u32 = 24 * 60 * 60;

/// Identities. They start with no rights beyond those of every authenticated user.
impl ControlPlane {
    /// A user who is a member of `groups`.
    ///
    /// With up to one group the user has a client certificate. With more, the administrator
    /// impersonates the user, which RBAC treats alike.
    pub async fn user(&self, name: &str, groups: &[&str]) -> User {
        let credentials = if groups.len() <= 1 {
            certificate_credentials(&self.authority().user(name, groups.first().copied()).or_fail())
        } else {
            let mut credentials = self.admin.credentials.clone();
            credentials["as"] = json!(name);
            credentials["as-groups"] = json!(groups);
            credentials
        };
        self.admin.endpoint.user(credentials).await.or_fail()
    }

    /// Creates a service account unless it exists, and signs in with a token that lasts a day.
    ///
    /// # Panics
    ///
    /// If the server refuses, as it does when the namespace is missing.
    pub async fn service_account(&self, namespace: &str, name: &str) -> User {
        let what = format!("create service account {namespace}/{name}");
        let token = self.token(namespace, name).await.doing(what).or_fail();
        self.admin.endpoint.user(json!({ "token": token })).await.or_fail()
    }

    async fn token(&self, namespace: &str, name: &str) -> kube::Result<Value> {
        let api = Api::<ServiceAccount>::namespaced(self.kube_client(), namespace);
        let account =
            json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": name } });
        api.patch(name, &PatchParams::apply("windlass-test"), &Patch::Apply(account)).await?;
        let request = json!({ "spec": { "expirationSeconds": TOKEN_LIFETIME_SECONDS } });
        let mut reply: Value =
            api.create_subresource("token", name, &Default::default(), &request).await?;
        Ok(reply["status"]["token"].take())
    }

    /// Gives `user` these rights in every namespace, and waits until the server honours them.
    ///
    /// # Panics
    ///
    /// If the server refuses the rules.
    pub async fn grant(&self, user: &User, rules: impl IntoIterator<Item = PolicyRule>) {
        self.bind(user, rules.into_iter().collect()).await.doing("grant rights").or_fail();
    }

    async fn bind(&self, user: &User, mut rules: Vec<PolicyRule>) -> Result<()> {
        let review =
            json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview" });
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let identity = post(user, path, &review).await?;
        let name = format!("windlass-test-{:016x}", fastrand::u64(..));

        // The authorizer learns of roles through a watch. A right that only this role has shows
        // when it has caught up.
        let marker = format!("/{name}");
        rules.push(PolicyRule {
            non_resource_urls: Some(vec![marker.clone()]),
            verbs: vec!["get".into()],
            ..Default::default()
        });
        let group = "rbac.authorization.k8s.io";
        let role = json!({ "metadata": { "name": name }, "rules": rules });
        post(&self.admin, &collection::<ClusterRole>(), &role).await?;
        let binding = json!({
            "metadata": { "name": name },
            "roleRef": { "apiGroup": group, "kind": "ClusterRole", "name": name },
            "subjects": [{ "kind": "User", "name": identity["status"]["userInfo"]["username"] }],
        });
        post(&self.admin, &collection::<ClusterRoleBinding>(), &binding).await?;

        let question =
            json!({ "spec": { "nonResourceAttributes": { "path": marker, "verb": "get" } } });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let patience = Patience::new("the authorizer to see the role");
        while post(user, path, &question).await?["status"]["allowed"] != true {
            patience.pause().await?;
        }
        Ok(())
    }
}

fn collection<K: kube::Resource<DynamicType = ()>>() -> String {
    K::url_path(&(), None)
}

pub(super) async fn post(user: &User, path: &str, body: &Value) -> Result<Value> {
    let request =
        kube::core::Request::new(path).create(&Default::default(), body.to_string().into());
    user.kube_client().request(request.doing(path)?).await.doing(path)
}
