//! Fills the built-in roles `admin`, `edit` and `view`, as a cluster's controller manager does.
//!
//! They start with no rules, and anyone may bind a role that has none. So without this, an operator
//! could hand them out here and not in a real cluster.

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::api::{Api, Patch};
use kube::core::{Selector, SelectorExt};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::error::{Doing, Result};

pub(super) async fn aggregate(client: Client) -> Result<()> {
    let api = Api::<ClusterRole>::all(client);
    let roles = api.list(&Default::default()).await.doing("list the built-in roles")?.items;
    for role in roles.iter().filter(|role| role.aggregation_rule.is_some()) {
        let (name, patch) = (role.name_any(), json!({ "rules": rules_of(role, &roles)? }));
        let patched = api.patch(&name, &Default::default(), &Patch::Merge(patch)).await;
        patched.doing(format_args!("fill the role {name}"))?;
    }
    Ok(())
}

/// The rules of the roles that `role` selects, and of those that they select.
fn rules_of<'a>(role: &'a ClusterRole, all: &'a [ClusterRole]) -> Result<Vec<&'a PolicyRule>> {
    let (mut reached, mut rules, mut next) = (vec![role], Vec::new(), 0);
    while let Some(&role) = reached.get(next) {
        next += 1;
        rules.extend(role.rules.iter().flatten());
        let selectors = role.aggregation_rule.iter().flat_map(|rule| &rule.cluster_role_selectors);
        for selector in selectors.flatten() {
            let selector = Selector::try_from(selector.clone()).doing("read a role's selector")?;
            let is_new =
                |other: &&ClusterRole| selector.matches(other.labels()) && !reached.contains(other);
            reached.extend(Vec::from_iter(all.iter().filter(is_new)));
        }
    }
    Ok(rules)
}
