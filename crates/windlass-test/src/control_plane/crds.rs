//! Installs custom resource definitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kube::{Client, ResourceExt};

use super::Patience;
use crate::error::{Doing, Error, Result};

/// Creates or updates each definition and waits until it is served. Says whether any was new.
pub(super) async fn install(client: &Client, crds: &[CustomResourceDefinition]) -> Result<bool> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let mut any_new = false;
    for crd in crds {
        let name = crd.name_any();
        let what = format!("install CRD {name}");
        any_new |= api.get_metadata_opt(&name).await.doing(&what)?.is_none();
        let params = PatchParams::apply("windlass-test").force();
        api.patch(&name, &params, &Patch::Apply(portable(crd))).await.doing(&what)?;
    }
    for crd in crds {
        let name = crd.name_any();
        wait_until_served(client, &api, &name).await.doing(format_args!("install CRD {name}"))?;
    }
    Ok(any_new)
}

/// `crd` without what ties it to the cluster that it may have been saved from.
fn portable(crd: &CustomResourceDefinition) -> CustomResourceDefinition {
    let metadata = kube::api::ObjectMeta {
        name: crd.metadata.name.clone(),
        labels: crd.metadata.labels.clone(),
        annotations: crd.metadata.annotations.clone(),
        ..Default::default()
    };
    CustomResourceDefinition { metadata, spec: crd.spec.clone(), status: None }
}

async fn wait_until_served(
    client: &Client,
    api: &Api<CustomResourceDefinition>,
    name: &str,
) -> Result<()> {
    let patience = Patience::new("discovery to list it");
    loop {
        let crd = api.get(name).await.doing("read it back")?;
        let conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let mut refusals = conditions.filter(|c| c.type_ == "NamesAccepted" && c.status == "False");
        if let Some(refusal) = refusals.next() {
            return Err(Error::new(refusal.message.as_deref().unwrap_or("its names are taken")));
        }
        if is_discoverable(client, &crd).await {
            return Ok(());
        }
        patience.pause().await?;
    }
}

/// Whether both forms of discovery list every served version. The server updates them one by one.
async fn is_discoverable(client: &Client, crd: &CustomResourceDefinition) -> bool {
    let (group, plural) = (&crd.spec.group, &crd.spec.names.plural);
    let Ok(aggregated) = client.list_api_groups_aggregated().await else { return false };
    let in_group = |item: &&kube::core::discovery::v2::APIGroupDiscovery| {
        item.metadata.as_ref().and_then(|metadata| metadata.name.as_ref()) == Some(group)
    };
    let versions = aggregated.items.iter().find(in_group).map_or(&[][..], |item| &item.versions);
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let in_aggregated = versions
            .iter()
            .filter(|found| found.version.as_ref() == Some(&version.name))
            .flat_map(|found| &found.resources)
            .any(|resource| resource.resource.as_ref() == Some(plural));
        let legacy = client.list_api_group_resources(&format!("{group}/{}", version.name)).await;
        let in_legacy = legacy.is_ok_and(|list| list.resources.iter().any(|r| r.name == *plural));
        if !(in_aggregated && in_legacy) {
            return false;
        }
    }
    true
}
