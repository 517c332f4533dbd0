//! The replicas' Leases on the API server.
//!
//! Replicas of different releases read each other's Leases, so their form may never change.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use k8s_openapi::List;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::delegate::ClaimStore;
use super::roster::{Claim, Revision};
use crate::Result;
use crate::manager::leases::{Leases, micro_time, whole_seconds};
use crate::slot::Slots;
use crate::transport::{Request, Transport, url};

/// The label by which the replicas of one operator find each other.
const GROUP: &str = "windlass.io/shard-group";
/// The annotation with the claimed slots, in base64.
const SLOTS: &str = "windlass.io/shard-slots";
const JSON: &str = "application/json";

pub(super) struct ServerClaims {
    leases: Leases,
    group: String,
}

impl ServerClaims {
    pub(super) fn new(transport: &Transport, namespace: &str, group: &str) -> Self {
        Self { leases: Leases::new(transport, namespace), group: group.to_owned() }
    }

    fn request(&self, method: Method, claim: &Claim, body: &Value) -> Request {
        let path = match method {
            Method::POST => self.leases.collection(),
            _ => self.leases.path(&claim.name),
        };
        Request::new(method, path).body(JSON, body.to_string().into())
    }
}

impl ClaimStore for ServerClaims {
    async fn list(&self) -> Result<Vec<Claim>> {
        let path =
            url(self.leases.collection(), [("labelSelector", format!("{GROUP}={}", self.group))]);
        let leases: List<Lease> =
            self.leases.send(Request::new(Method::GET, path)).await?.json().await?;
        Ok(leases.items.into_iter().map(claim_in).collect())
    }

    async fn write(&self, claim: &Claim) -> Result<Revision> {
        let method = if claim.revision.is_some() { Method::PUT } else { Method::POST };
        let request = self.request(method, claim, &lease_for(claim, &self.group, Timestamp::now()));
        Ok(revision_of(&self.leases.send(request).await?.json().await?))
    }

    async fn delete(&self, claim: &Claim) -> Result<()> {
        let options = json!({"preconditions": preconditions(claim)});
        self.leases.send(self.request(Method::DELETE, claim, &options)).await.map(drop)
    }

    fn reconnect(&self) {
        self.leases.reconnect();
    }
}

/// Without the uid, an update would bring a deleted Lease back.
fn preconditions(claim: &Claim) -> Value {
    let named =
        |Revision { uid, version }: &Revision| json!({"uid": uid, "resourceVersion": version});
    claim.revision.as_ref().map_or(json!({}), named)
}

fn lease_for(claim: &Claim, group: &str, now: Timestamp) -> Value {
    let mut metadata = preconditions(claim);
    metadata["name"] = json!(claim.name);
    metadata["labels"] = json!({GROUP: group});
    metadata["annotations"] = json!({SLOTS: STANDARD.encode(claim.slots.0)});
    let spec = json!({
        "holderIdentity": claim.holder,
        "leaseDurationSeconds": whole_seconds(claim.duration),
        "renewTime": micro_time(now),
    });
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
}

fn claim_in(lease: Lease) -> Claim {
    let revision = Some(revision_of(&lease));
    let text = lease.metadata.annotations.unwrap_or_default().remove(SLOTS);
    let bytes = text.and_then(|text| STANDARD.decode(text).ok()?.try_into().ok());
    let spec = lease.spec.unwrap_or_default();
    Claim {
        name: lease.metadata.name.unwrap_or_default(),
        revision,
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
        // A claim that cannot be read could be to anything.
        slots: bytes.map_or(Slots::ALL, Slots),
        duration: Duration::from_secs(
            spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into(),
        ),
    }
}

fn revision_of(lease: &Lease) -> Revision {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    Revision { uid: text(&lease.metadata.uid), version: text(&lease.metadata.resource_version) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_of_a_lease_never_changes() {
        let mut slots = Slots::NONE;
        slots.0[0] = 0b1000_0001;
        let claim = Claim {
            name: "widget-shard-1".into(),
            revision: Some(Revision { uid: "u".into(), version: "7".into() }),
            holder: Some("host".into()),
            slots,
            duration: Duration::from_secs(15),
        };
        let mut stored = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": "widget-shard-1",
                "uid": "u",
                "resourceVersion": "7",
                "labels": {"windlass.io/shard-group": "widget"},
                "annotations": {"windlass.io/shard-slots": format!("gQ{}=", "A".repeat(681))},
            },
            "spec": {
                "holderIdentity": "host",
                "leaseDurationSeconds": 15,
                "renewTime": "1970-01-01T00:00:00.000000Z",
            },
        });
        let read = |stored: &Value| claim_in(serde_json::from_value(stored.clone()).unwrap());
        assert_eq!(lease_for(&claim, "widget", Timestamp::UNIX_EPOCH), stored);
        assert_eq!(read(&stored), claim);

        stored["metadata"]["annotations"][SLOTS] = json!("gQ==");
        assert_eq!(read(&stored).slots, Slots::ALL);
    }
}
