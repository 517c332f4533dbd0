//! The generated role is enough for sharding, and for following the labels of namespaces.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use serde_json::json;
use windlass::{Client, Patch};
use windlass_behaviour::object;
use windlass_test::eventually;

use super::support::sharding_stage;

#[tokio::test]
async fn a_sharded_operator_works_and_clears_away_a_dead_lease_under_its_own_role() {
    let (stage, _turn) = sharding_stage().await;
    let deployment = stage.plane.deploy(env!("CARGO_BIN_EXE_sharded")).own_flag("--count");
    let operator = deployment.flag("--sharded").start().await.unwrap();
    let home = Client::new(stage.plane.config()).namespaced(operator.namespace());

    let work = async {
        let dead: Lease = object(json!({
            "metadata": {"name": "dead", "labels": {"windlass.io/shard-group": "sharded"}},
            "spec": {"holderIdentity": "nobody", "leaseDurationSeconds": 1},
        }));
        home.create(&dead).await.unwrap();
        let label = Patch::merge(json!({"metadata": {"labels": {"counted": ""}}}));
        stage.client.patch::<Namespace>(&stage.namespace, label).await.unwrap();
        stage.create("counter").await;

        eventually(async || home.get::<Lease>("dead").await.unwrap().is_none()).await;
        eventually(async || stage.client.get::<ConfigMap>("counter").await.unwrap()?.data.clone())
            .await;
    };
    operator.prove(work).await.unwrap();
}
