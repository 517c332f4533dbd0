//! One served version of a resource, and the ways in which kinds differ from each other.

use serde::Deserialize;
use serde_json::{Value, json};

use super::object::{Object, items, text};
use super::schema::Schema;
use crate::status::Status;

pub(super) const NAMESPACES: &str = "namespaces";
pub(super) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// The fields of an Event that the two groups which serve it name differently: core, then events.
const EVENT_FIELDS: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("count", "deprecatedCount"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Kind {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) namespaced: bool,
    pub(super) subresources: Vec<String>,
    pub(super) schema: Value,
    pub(super) selectable: Vec<String>,
    #[serde(skip)]
    pub(super) scale: Option<ScalePaths>,
    pub(super) is_custom: bool,
    /// Whether its versions differ in nothing but `apiVersion`.
    converts_trivially: bool,
}

/// JSON pointers to what the scale subresource shows.
#[derive(Debug)]
pub(super) struct ScalePaths {
    pub(super) spec: String,
    pub(super) status: String,
    pub(super) selector: String,
}

impl Kind {
    /// The versions that a CustomResourceDefinition serves.
    pub(super) fn defined_by(crd: &Value) -> impl Iterator<Item = Self> {
        let spec = &crd["spec"];
        items(&spec["versions"]).iter().filter(|version| version["served"] == true).map(|version| {
            let mut schema = version["schema"]["openAPIV3Schema"].clone();
            if !schema["properties"].is_object() {
                schema = json!({ "x-kubernetes-preserve-unknown-fields": schema["x-kubernetes-preserve-unknown-fields"] });
            }
            schema["type"] = json!("object");
            schema["properties"]["apiVersion"] = json!({ "type": "string" });
            schema["properties"]["kind"] = json!({ "type": "string" });
            schema["properties"]["metadata"] = json!({ "$ref": "meta.v1.ObjectMeta", "default": {} });
            let subresources = &version["subresources"];
            let pointer = |name: &str| text(&subresources["scale"][name]).replace('.', "/");
            let selectable = items(&version["selectableFields"]).iter();
            Self {
                api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])),
                kind: text(&spec["names"]["kind"]).into(),
                plural: text(&spec["names"]["plural"]).into(),
                namespaced: spec["scope"] == "Namespaced",
                subresources: subresources.as_object().into_iter().flat_map(|it| it.keys().cloned()).collect(),
                schema,
                selectable: selectable.map(|it| text(&it["jsonPath"]).trim_start_matches('.').into()).collect(),
                scale: subresources.get("scale").map(|_| ScalePaths {
                    spec: pointer("specReplicasPath"),
                    status: pointer("statusReplicasPath"),
                    selector: pointer("labelSelectorPath"),
                }),
                is_custom: true,
                converts_trivially: spec["conversion"]["strategy"] != "Webhook",
            }
        })
    }

    pub(super) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(super) fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// `plural.group`, as messages name it.
    pub(super) fn resource(&self) -> String {
        self.qualify(&self.plural)
    }

    pub(super) fn qualify(&self, name: &str) -> String {
        format!("{name}.{}", self.group()).trim_end_matches('.').to_owned()
    }

    /// The resource under which its objects are stored.
    pub(super) fn storage(&self) -> String {
        if self.is("Event") { "events".into() } else { self.resource() }
    }

    pub(super) fn schema(&self) -> Schema<'_> {
        Schema::new(&self.schema)
    }

    pub(super) fn has_subresource(&self, name: &str) -> bool {
        self.subresources.iter().any(|known| known == name)
    }

    /// Whether it is one of these built-in kinds, separated by spaces.
    pub(super) fn is(&self, kinds: &str) -> bool {
        !self.is_custom && kinds.split_whitespace().any(|kind| kind == self.kind)
    }

    pub(super) fn counts_generations(&self) -> bool {
        self.is_custom
            || self.is(
                "Pod PodTemplate ReplicationController Deployment ReplicaSet StatefulSet DaemonSet \
                 Job CronJob Ingress IngressClass NetworkPolicy EndpointSlice PodDisruptionBudget \
                 PriorityClass CustomResourceDefinition FlowSchema PriorityLevelConfiguration \
                 MutatingWebhookConfiguration ValidatingWebhookConfiguration DeviceClass \
                 ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ResourceSlice",
            )
    }

    pub(super) fn demands_version_on_update(&self) -> bool {
        self.is_custom
            || self.is(
                "Lease PodDisruptionBudget CustomResourceDefinition APIService RuntimeClass \
                 MutatingWebhookConfiguration ValidatingWebhookConfiguration CSIDriver CSINode \
                 ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding VolumeAttachment \
                 CSIStorageCapacity",
            )
    }

    pub(super) fn creates_on_update(&self) -> bool {
        self.is(
            "Lease Service Endpoints Event LimitRange RuntimeClass Role RoleBinding ClusterRole \
             ClusterRoleBinding",
        )
    }

    /// The one field of a built-in kind's metadata that a write to its status leaves alone.
    pub(super) fn metadata_fixed_under_status(&self) -> Option<&'static str> {
        self.is("Deployment").then_some("labels").or(self.is("Pod").then_some("ownerReferences"))
    }

    /// Whether a delete answers with the object, and not with a `Status`.
    pub(super) fn returns_deleted_object(&self) -> bool {
        self.is("Pod PodTemplate Service ServiceAccount ResourceQuota PersistentVolume Namespace \
             PersistentVolumeClaim StorageClass CSIDriver CSINode VolumeAttachment DeviceClass \
             VolumeAttributesClass ResourceClaim ResourceClaimTemplate")
    }

    /// A stored object, as this version shows it.
    pub(super) fn view(&self, stored: &Value) -> Result<Value, Status> {
        let mut object = stored.clone();
        if stored["apiVersion"] == *self.api_version {
            return Ok(object);
        }
        if self.is("Event") {
            for (core, events) in EVENT_FIELDS {
                let (from, to) =
                    if self.api_version == "v1" { (events, core) } else { (core, events) };
                if let Some(value) = object.remove(from) {
                    object[to] = value;
                }
            }
        } else if self.converts_trivially {
            self.schema().normalize(&mut object);
        } else {
            let (from, to) = (text(&stored["apiVersion"]), &self.api_version);
            return Err(Status::not_modelled(format!(
                "converting {} from {from} to {to}",
                self.kind
            )));
        }
        object["apiVersion"] = json!(self.api_version);
        Ok(object)
    }
}
