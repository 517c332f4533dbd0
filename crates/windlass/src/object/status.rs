//! Access to the status of custom and built-in kinds alike.

use k8s_openapi::api::{
    apps, autoscaling, batch, certificates, core, flowcontrol, networking, policy, storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use kube::core::object::HasStatus;
use serde::Serialize;

use super::Object;

/// A kind with a typed status, which [`Client::edit_status`](crate::Client::edit_status) can edit.
///
/// It covers derived kinds and the stable built-in ones. `Origin` only keeps those two families of
/// implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no typed status",
    note = "add `#[kube(status = \"...\")]` to its derive, or use `Client::update_status`"
)]
pub trait WithStatus<Origin>: Object {
    /// The type of the `status` field.
    type Status: Clone + Default + Serialize;

    /// The `status` field.
    fn status_field(&self) -> Option<&Self::Status>;
}

#[derive(Debug)]
pub enum Derived {}

#[derive(Debug)]
pub enum BuiltIn {}

impl<K: Object + HasStatus<Status: Clone + Default + Serialize>> WithStatus<Derived> for K {
    type Status = K::Status;

    fn status_field(&self) -> Option<&Self::Status> {
        self.status()
    }
}

macro_rules! built_in {
    ($($group:ident::$version:ident { $($kind:ident: $status:ident),+ })+) => {$($(
        impl WithStatus<BuiltIn> for $group::$version::$kind {
            type Status = $group::$version::$status;

            fn status_field(&self) -> Option<&Self::Status> {
                self.status.as_ref()
            }
        }
    )+)+};
}

built_in! {
    apiextensions::v1 { CustomResourceDefinition: CustomResourceDefinitionStatus }
    apps::v1 {
        DaemonSet: DaemonSetStatus,
        Deployment: DeploymentStatus,
        ReplicaSet: ReplicaSetStatus,
        StatefulSet: StatefulSetStatus
    }
    autoscaling::v1 { HorizontalPodAutoscaler: HorizontalPodAutoscalerStatus }
    autoscaling::v2 { HorizontalPodAutoscaler: HorizontalPodAutoscalerStatus }
    batch::v1 { CronJob: CronJobStatus, Job: JobStatus }
    certificates::v1 { CertificateSigningRequest: CertificateSigningRequestStatus }
    core::v1 {
        Namespace: NamespaceStatus,
        Node: NodeStatus,
        PersistentVolume: PersistentVolumeStatus,
        PersistentVolumeClaim: PersistentVolumeClaimStatus,
        Pod: PodStatus,
        ReplicationController: ReplicationControllerStatus,
        ResourceQuota: ResourceQuotaStatus,
        Service: ServiceStatus
    }
    flowcontrol::v1 {
        FlowSchema: FlowSchemaStatus,
        PriorityLevelConfiguration: PriorityLevelConfigurationStatus
    }
    networking::v1 { Ingress: IngressStatus, ServiceCIDR: ServiceCIDRStatus }
    policy::v1 { PodDisruptionBudget: PodDisruptionBudgetStatus }
    storage::v1 { VolumeAttachment: VolumeAttachmentStatus }
}
