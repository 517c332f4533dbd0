//! How soon an operator with default settings is over a dead network or a missing right.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use rustix::process::Signal;
use serde_json::json;
use windlass::{CacheConfig, CacheOptions, Client, Cluster, Query};
use windlass_behaviour::{object, rule};
use windlass_test::{ControlPlane, Requests, User, eventually};

use super::operator::{Operator, assert_converged, widget, within};
use super::rig::plane;

/// So many failures in a row take the backoff of a watch to its cap.
pub(crate) const FAILURES_TO_THE_CAP: usize = 7;

/// A user who may do anything with Widgets, and nothing with Pods.
async fn without_pods(plane: &ControlPlane, name: &str) -> User {
    let user = plane.user(name, &[]).await;
    plane.grant(&user, [rule("demo.example.com", "*", &["*"])]).await;
    user
}

async fn grant_pods(admin: &Client, user: &str) {
    let (metadata, rules) = (json!({"name": "pods"}), [rule("", "pods", &["*"])]);
    admin.create(&object::<Role>(json!({"metadata": metadata, "rules": rules}))).await.unwrap();
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "pods"},
        "subjects": [{"kind": "User", "name": user}],
    });
    admin.create(&object::<RoleBinding>(binding)).await.unwrap();
}

#[tokio::test]
async fn connections_that_fall_silent_are_replaced_in_time() {
    let plane = plane().await;
    let namespace = plane.namespace().await;
    let admin = Client::new(plane.config()).namespaced(&namespace);
    let operator = Operator::start(plane, plane.admin(), &namespace, &[]).await;
    let web = admin.create(&widget("web", 1)).await.unwrap();
    eventually(async || assert_converged(&admin).await).await;

    let _silence = operator.proxy.freeze();
    admin.edit(&web, |web| web.spec.replicas = 2).await.unwrap();
    within(20, "silent connections", async || assert_converged(&admin).await).await;
    assert!(operator.log().contains("does not answer pings"));
}

#[tokio::test]
async fn a_missing_right_is_named_and_its_grant_is_noticed() {
    let plane = plane().await;
    let namespace = plane.namespace().await;
    let admin = Client::new(plane.config()).namespaced(&namespace);
    admin.create(&widget("web", 1)).await.unwrap();
    let user = without_pods(plane, &namespace).await;

    let operator = Operator::start(plane, &user, &namespace, &[]).await;
    let words = ["cannot list resource", "pods", &namespace];
    within(5, "a missing right is named", async || operator.assert_names(&words).await).await;
    let refusals = || operator.proxy.log().count(Requests::watch::<Pod>());
    eventually(async || refusals() >= FAILURES_TO_THE_CAP).await;

    grant_pods(&admin, &namespace).await;
    within(20, "a right is granted", async || assert_converged(&admin).await).await;
    operator.until_ready().await;
}

#[tokio::test]
async fn a_forbidden_namespace_holds_up_no_other_and_is_never_taken_for_empty() {
    let plane = plane().await;
    let (open, closed) = (plane.namespace().await, plane.namespace().await);
    let admins = [&open, &closed].map(|name| Client::new(plane.config()).namespaced(name));
    let user = without_pods(plane, &open).await;
    grant_pods(&admins[0], &open).await;
    for admin in &admins {
        admin.create(&widget("web", 2)).await.unwrap();
    }

    let operator = Operator::start(plane, &user, &format!("{open},{closed}"), &[]).await;
    eventually(async || assert_converged(&admins[0]).await).await;
    eventually(async || operator.assert_names(&["cannot list", "pods", &closed]).await).await;

    let both = CacheOptions::new().namespaces([&open, &closed]);
    let cluster = Cluster::start("reader", user.config(), CacheConfig::new().kind::<Pod>(both));
    let cluster = cluster.unwrap();
    assert_eq!(cluster.client().list::<Pod>(Query::in_namespace(&open)).await.unwrap().len(), 2);
    let error = cluster.client().list::<Pod>(Query::all()).await.unwrap_err();
    assert!(error.is_forbidden() && error.to_string().contains(&closed), "{error}");

    grant_pods(&admins[1], &open).await;
    within(20, "a namespace is granted", async || assert_converged(&admins[1]).await).await;
    operator.until_ready().await;
}

#[tokio::test]
async fn sigterm_ends_an_operator_whose_cache_cannot_sync() {
    let plane = plane().await;
    for cause in ["forbidden", "unanswered", "refused", "silent"] {
        let proxy = plane.proxy().await;
        let _fault: Box<dyn std::any::Any> = match cause {
            "forbidden" => Box::new(proxy.on(Requests::all()).fail(403)),
            "unanswered" => Box::new(proxy.on(Requests::all()).hold_reply()),
            "refused" => Box::new(proxy.refuse()),
            _ => Box::new(proxy.freeze_all()),
        };
        let flags = ["--leader-elect"];
        let mut operator = Operator::behind(proxy, plane.admin(), "default", &flags).await;
        let tried = || operator.proxy.connections() > 0 || operator.log().contains("cannot watch");
        eventually(async || tried()).await;
        assert!(operator.problems().await.is_some());

        operator.signal(Signal::TERM);
        within(5, &format!("SIGTERM, {cause}"), async || assert!(operator.has_exited())).await;
        assert_eq!(operator.exit_code().await, Some(0));
    }
}
