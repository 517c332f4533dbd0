//! What a handler can know about the request, and add to the reply.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use k8s_openapi::api::authentication::v1::UserInfo;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::error::invalid;
use crate::webhook::{Denial, review};
use crate::{Client, Kind, Result};

/// What a request does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    /// Creates it.
    Create,
    /// Changes it, by an update or by any kind of patch.
    Update,
    /// Deletes it.
    Delete,
    /// Opens a stream to it, as `kubectl exec` does. The handler's object is the stream's options.
    Connect,
}

impl Operation {
    pub(super) const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Connect];

    /// The name that the API uses, such as `CREATE`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// The `request` of an AdmissionReview.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request {
    pub(super) uid: String,
    pub(super) kind: GroupVersionKind,
    resource: GroupVersionResource,
    sub_resource: SmolStr,
    pub(super) name: String,
    namespace: SmolStr,
    operation: SmolStr,
    user_info: UserInfo,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
    dry_run: Option<bool>,
    options: Option<Box<RawValue>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct GroupVersionKind {
    pub(super) group: SmolStr,
    pub(super) version: SmolStr,
    pub(super) kind: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersionResource {
    resource: SmolStr,
}

impl Request {
    pub(super) fn operation(&self) -> Result<Operation, Denial> {
        let known = Operation::ALL.into_iter().find(|known| known.as_str() == self.operation);
        known.ok_or_else(|| Denial::bad_request(format!("unknown operation {:?}", self.operation)))
    }
}

/// The request that a defaulter or validator is asked about.
pub struct Admission {
    pub(super) request: Request,
    operation: Operation,
    client: Client,
    pub(super) notes: Mutex<Notes>,
}

/// What handlers add to the reply, whether it allows the request or not.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) warnings: Vec<String>,
    pub(super) audit_annotations: BTreeMap<String, String>,
}

impl Admission {
    /// Makes one from the `request` of an AdmissionReview, to call a handler in a unit test.
    /// Only its `operation` is required.
    pub fn from_json(request: &Value, client: &Client) -> Result<Self> {
        let invalid = |error: &dyn Display| invalid(error);
        let request: Request =
            review::decode(&request.to_string(), "request").map_err(|error| invalid(&error))?;
        let operation = request.operation().map_err(|error| invalid(&error))?;
        Ok(Self::new(request, operation, client))
    }

    pub(super) fn new(request: Request, operation: Operation, client: &Client) -> Self {
        let client = if request.dry_run == Some(true) { client.dry_run() } else { client.clone() };
        Self { request, operation, client, notes: Mutex::default() }
    }

    /// What the request does.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Who made the request: name, uid, groups and extras.
    pub fn user(&self) -> &UserInfo {
        &self.request.user_info
    }

    /// The name of whoever made the request.
    pub fn username(&self) -> &str {
        self.user().username.as_deref().unwrap_or_default()
    }

    /// Whether nothing will be stored. A handler must then change nothing else either.
    pub fn is_dry_run(&self) -> bool {
        self.request.dry_run == Some(true)
    }

    /// A client, which works on every replica. In a dry run its writes are dry runs too.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The object as it is stored now, on an update or a delete. It is decoded by this call, so a
    /// stored object that no longer fits its type can still be repaired.
    pub fn old_object<K: DeserializeOwned>(&self) -> Result<Option<K>, Denial> {
        decode_part(self.request.old_object.as_deref(), "old object")
    }

    /// The request's `CreateOptions`, `UpdateOptions` or `DeleteOptions`.
    pub fn options<T: DeserializeOwned>(&self) -> Result<Option<T>, Denial> {
        decode_part(self.request.options.as_deref(), "options")
    }

    /// The object's name. On a create with `generateName`, a defaulter sees `""`.
    pub fn name(&self) -> &str {
        &self.request.name
    }

    /// The object's namespace, or `""`.
    pub fn namespace(&self) -> &str {
        &self.request.namespace
    }

    /// The kind of the object that the handler gets.
    pub fn kind(&self) -> Kind {
        let GroupVersionKind { group, version, kind } = &self.request.kind;
        Kind::new(&format!("{group}/{version}"), kind)
    }

    /// The resource, such as `deployments`.
    pub fn resource(&self) -> &str {
        &self.request.resource.resource
    }

    /// The subresource, such as `status`, if the request is for one.
    pub fn subresource(&self) -> Option<&str> {
        Some(self.request.sub_resource.as_str()).filter(|name| !name.is_empty())
    }

    /// The API server's id for this call.
    pub fn uid(&self) -> &str {
        &self.request.uid
    }

    /// Shows the user a warning, whether the request is allowed or not. It is made one line.
    pub fn warn(&self, message: impl Display) {
        // The API server drops a warning that has a control character.
        let line = message.to_string().replace(char::is_control, " ");
        self.notes.lock().warnings.push(line);
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<String> {
        self.notes.lock().warnings.clone()
    }

    /// Adds an annotation to the request's entry in the audit log.
    pub fn audit(&self, key: impl Into<String>, value: impl Into<String>) {
        self.notes.lock().audit_annotations.insert(key.into(), value.into());
    }

    /// The JSON of the object that handlers get.
    pub(super) fn subject(&self) -> Result<&str, Denial> {
        let (json, field) = match self.operation {
            Operation::Delete => (&self.request.old_object, "oldObject"),
            _ => (&self.request.object, "object"),
        };
        let json = json.as_deref().map(RawValue::get);
        json.ok_or_else(|| Denial::bad_request(format!("the request has no {field}")))
    }

    pub(super) fn only_removes_finalizers(&self) -> bool {
        let split = |json: &Option<Box<RawValue>>| {
            let mut object: Value = serde_json::from_str(json.as_ref()?.get()).ok()?;
            let metadata = object.get_mut("metadata")?.as_object_mut()?;
            metadata.remove("managedFields");
            let finalizers = metadata.remove("finalizers");
            Some((
                finalizers.as_ref().and_then(Value::as_array).cloned().unwrap_or_default(),
                object,
            ))
        };
        let Some(((kept, new), (had, old))) =
            split(&self.request.object).zip(split(&self.request.old_object))
        else {
            return false;
        };
        let (fewer, mut had) = (kept.len() < had.len(), had.iter());
        new == old && fewer && kept.iter().all(|name| had.any(|earlier| earlier == name))
    }
}

fn decode_part<T: DeserializeOwned>(
    json: Option<&RawValue>,
    what: &str,
) -> Result<Option<T>, Denial> {
    json.map(|json| review::decode(json.get(), what)).transpose()
}

/// Leaves the objects out, since they may be Secrets.
impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admission")
            .field("operation", &self.operation)
            .field("kind", &self.request.kind.kind)
            .field("namespace", &self.namespace())
            .field("name", &self.name())
            .field("user", &self.username())
            .finish_non_exhaustive()
    }
}
