//! Rights and tokens.

use k8s_openapi::api::rbac::v1::PolicyRule;
use windlass_test::User;

/// Allows `verbs` on one resource.
pub fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        verbs: verbs.iter().map(|verb| verb.to_string()).collect(),
        ..Default::default()
    }
}

/// Allows a scrape.
pub fn may_get_metrics() -> PolicyRule {
    let non_resource_urls = Some(vec!["/metrics".to_owned()]);
    PolicyRule { non_resource_urls, verbs: vec!["get".to_owned()], ..Default::default() }
}

/// The bearer token of a service account.
pub async fn token_of(account: &User) -> String {
    let mut view = account.kubectl();
    view.args(["config", "view", "--raw", "--output=jsonpath={.users[0].user.token}"]);
    String::from_utf8(view.output().await.unwrap().stdout).unwrap()
}
