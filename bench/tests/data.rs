//! The benchmark writes its objects past the API server, so check that it would have taken them.

use anyhow::Result;
use bench::{Dataset, Kind, Stored};
use bench_common::Router;
use clap::ValueEnum;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use windlass_test::ControlPlane;

#[tokio::test]
async fn loaded_objects_are_served_as_drawn_and_pass_validation() -> Result<()> {
    let plane = ControlPlane::builder().crd::<Router>().start().await?;
    for &kind in Kind::value_variants() {
        let dataset = Dataset { kind, count: 40, seed: 7 };
        let stored = Stored::load(&plane, dataset).await?;
        for (index, record) in stored.records().iter().enumerate() {
            let mut drawn = dataset.object(index, 0);
            let api = api_of(&plane, &drawn)?;
            drawn["metadata"]["resourceVersion"] = record.version.to_string().into();
            assert_eq!(json!(api.get(&record.name).await?), drawn);

            // Any update validates the whole object.
            let (dry_run, label) = (PatchParams::default().dry_run(), json!({ "checked": "yes" }));
            let patch = Patch::Merge(json!({ "metadata": { "labels": label } }));
            let patched = api.patch(&record.name, &dry_run, &patch).await?;
            let managers =
                |object: &Value| object["metadata"]["managedFields"].as_array().map(Vec::len);
            assert_eq!(managers(&json!(patched)), managers(&drawn).map(|count| count + 1));
        }
    }
    Ok(())
}

fn api_of(plane: &ControlPlane, object: &Value) -> Result<Api<DynamicObject>> {
    let object: DynamicObject = serde_json::from_value(object.clone())?;
    let kind = GroupVersionKind::try_from(object.types.unwrap_or_default())?;
    let (client, resource) = (plane.kube_client(), ApiResource::from_gvk(&kind));
    Ok(match object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client, &namespace, &resource),
        None => Api::all_with(client, &resource),
    })
}
