//! An operator that declares whatever its flags say, for the tests of manifests.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::rbac::v1::RoleBinding;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use kube::core::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass::prelude::*;
use windlass::webhook::{SelfManaged, ServerConfig};
use windlass::{CacheConfig, CacheOptions, DeleteOptions, Group, Kind, LeaderElection, Runnable};
use windlass_behaviour::object;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "specimen")]
    name: String,
    /// What to add to a controller of Gadgets
    #[arg(long, value_delimiter = ',')]
    with: Vec<Feature>,
    /// One more CRD, as JSON
    #[arg(long)]
    crd: Option<PathBuf>,
    #[command(flatten)]
    manager: windlass::Flags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Feature {
    /// Calls each method of the client
    Calls,
    /// Declares what those calls need
    Permissions,
    /// Binds the role `admin`, with no right to
    Binds,
    /// Creates what its own webhook refuses, and something in the namespace `closing`
    Trespasses,
    PodWebhook,
    /// Refuses every Pod and Secret
    StrictWebhooks,
    Conversion,
    SecondVersion,
    /// Settings that move rights about
    Settings,
    /// Writes the CA into another webhook configuration
    OtherConfiguration,
    DynamicWatch,
    DynamicPlural,
    /// May read objects of any kind
    AnyKind,
}

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "manifests.example.com", version = "v1", kind = "Gadget", namespaced)]
#[kube(status = "GadgetStatus")]
struct GadgetSpec {}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct GadgetStatus {
    seen: Option<bool>,
    conditions: Option<Vec<Condition>>,
}

mod v2 {
    use super::{CustomResource, Deserialize, GadgetStatus, JsonSchema, Serialize};

    #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
    #[kube(group = "manifests.example.com", version = "v2", kind = "Gadget", namespaced)]
    #[kube(status = "GadgetStatus")]
    pub(super) struct GadgetSpec {}
}

impl From<Gadget> for v2::Gadget {
    fn from(Gadget { metadata, status, .. }: Gadget) -> Self {
        Self { metadata, spec: v2::GadgetSpec {}, status }
    }
}

impl From<v2::Gadget> for Gadget {
    fn from(v2::Gadget { metadata, status, .. }: v2::Gadget) -> Self {
        Self { metadata, spec: GadgetSpec {}, status }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut builder = Manager::builder(&args.name);
    if args.with.contains(&Feature::Settings) {
        let cache = CacheConfig::new()
            .defaults(CacheOptions::new().namespaces(["shop"]))
            .kind::<Service>(CacheOptions::new().all_namespaces())
            .cache_on_first_read();
        let election = LeaderElection::new().lease_name("old-id").namespace("locks");
        builder =
            builder.cache(cache).leader_election(election).grace_period(Duration::from_secs(90));
    }
    if args.with.contains(&Feature::OtherConfiguration) {
        let certificates = SelfManaged::in_secret("certificates").configuration("legacy");
        builder = builder.webhooks(ServerConfig::new().self_managed(certificates));
    }
    let manager = builder.build_from_flags(args.manager)?;
    let (mut crd, mut controller) = (Crd::of::<Gadget>(), Controller::for_kind::<Gadget>());
    let issuer = Kind::new("cert-manager.io/v1", "Issuer");
    let region = Kind::new("example.com/v1", "Region");
    for feature in args.with {
        match feature {
            Feature::Calls => manager.add(Runnable::new("calls", Group::Leader, async |cx| {
                Ok(call_everything(&cx.client().namespaced("default")).await?)
            }))?,
            Feature::Permissions => permissions().into_iter().try_for_each(|it| manager.add(it))?,
            Feature::Binds => {
                manager.add(Permission::on::<RoleBinding>().create())?;
                manager.add(Runnable::new("binds", Group::Leader, async |cx| {
                    Ok(bind_admin(cx.client()).await?)
                }))?;
            }
            Feature::Trespasses => {
                manager.add(Permission::on::<ConfigMap>().create())?;
                manager.add(
                    Webhook::for_kind::<ConfigMap>().object_selector("trespass").validator(refuse),
                )?;
                manager.add(Runnable::new("trespasses", Group::Leader, async |cx| {
                    trespass(cx.client()).await;
                    Ok(())
                }))?;
            }
            Feature::PodWebhook => manager
                .add(Webhook::for_kind::<Pod>().object_selector(&*args.name).validator(refuse))?,
            Feature::StrictWebhooks => {
                manager.add(Webhook::for_kind::<Pod>().validator(refuse))?;
                manager.add(Webhook::for_kind::<Secret>().validator(refuse))?;
            }
            Feature::Conversion => {
                manager.add(Conversion::hub::<Gadget>().spoke::<v2::Gadget>())?
            }
            Feature::SecondVersion => crd = crd.version::<v2::Gadget>(),
            Feature::Settings => {
                controller = controller
                    .needs(Permission::on::<Secret>().get())
                    .needs(Permission::on::<Node>().edit())
                    .needs(Permission::on::<Pod>().delete().in_own_namespace())
                    .needs(Permission::on::<ConfigMap>().create().in_all_namespaces())
                    .needs(
                        Permission::on_dynamic_cluster_scoped(region.clone(), "regions").create(),
                    );
            }
            Feature::OtherConfiguration => {}
            Feature::AnyKind => {
                manager.add(Permission::on_dynamic(Kind::new("*/*", "*"), "*").get())?
            }
            Feature::DynamicWatch => {
                controller = controller.owns_watch(Watch::dynamic(issuer.clone()))
            }
            Feature::DynamicPlural => {
                manager.add(Permission::on_dynamic(issuer.clone(), "issuers"))?
            }
        }
    }
    if let Some(path) = args.crd {
        anyhow::ensure!(manager.is_writing_manifests(), "--crd is only for `manifests`");
        let definition: CustomResourceDefinition = serde_json::from_slice(&std::fs::read(path)?)?;
        manager.add(Crd::from(definition))?;
    }
    manager.add(crd)?;
    manager.add(controller.reconcile(async |gadget: Arc<Gadget>, cx: Context| {
        cx.client().edit_status(&gadget, |status| status.seen = Some(true)).await?;
        Ok(Action::done())
    }))?;
    Ok(manager.run().await?)
}

async fn refuse<K: Sync>(_: &K, _: &Admission) -> Verdict {
    Err(Denial::forbidden("not here"))
}

async fn bind_admin(client: &Client) -> windlass::Result<()> {
    let binding: RoleBinding = object(json!({
        "metadata": {"name": "admins", "namespace": "default"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
    }));
    client.create(&binding).await.map(drop)
}

async fn trespass(client: &Client) {
    for metadata in [
        json!({"name": "late", "namespace": "closing"}),
        json!({"name": "unwelcome", "namespace": "default", "labels": {"trespass": ""}}),
    ] {
        let map: ConfigMap = object(json!({"metadata": metadata}));
        // Its webhook fails in other ways until the server trusts it.
        while !client.create(&map).await.is_err_and(|error| error.is_forbidden()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    tracing::info!("refused twice");
}

/// Each has objects of its own, so that none stands in for another.
fn permissions() -> [Permission; 10] {
    let map = |name: &str| Permission::on::<ConfigMap>().named(name);
    [
        map("get").get(),
        map("read").read(),
        map("edit").edit(),
        map("apply").apply(),
        map("replace").replace(),
        map("delete").delete(),
        Permission::on::<ServiceAccount>().create().named("create"),
        Permission::on::<Pod>().list(),
        Permission::on::<Secret>().delete_all(),
        Permission::on::<Service>().edit_status().named("kubernetes"),
    ]
}

async fn call_everything(client: &Client) -> windlass::Result<()> {
    let metadata = |name: &str| ObjectMeta { name: Some(name.into()), ..Default::default() };
    let map = |name| ConfigMap { metadata: metadata(name), ..Default::default() };
    client.get::<ConfigMap>("get").await?;
    client.wait_for::<ConfigMap>("read", Duration::from_secs(60), |map| map.is_some()).await?;
    client.edit(&map("edit"), |map| map.immutable = Some(false)).await?;
    client.apply(&map("apply")).await?;
    client.replace(&map("replace")).await?;
    client.delete(&map("delete")).await?;
    client.create(&ServiceAccount { metadata: metadata("create"), ..Default::default() }).await?;
    client.list::<Pod>(Query::all()).await?;
    client.delete_all::<Secret>(Query::all().label("a", "b"), DeleteOptions::new()).await?;
    let service = Service { metadata: metadata("kubernetes"), ..Default::default() };
    let note = |status: &mut k8s_openapi::api::core::v1::ServiceStatus| {
        Conditions::new(status.conditions.get_or_insert_default(), &service)
            .set("Seen", true, "Seen", "");
    };
    client.edit_status(&service, note).await.map(drop)
}
