//! Answers requests.

mod create;
mod delete;
mod list;
mod patch;
mod scale;
mod update;
mod watch;

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};

pub(super) use self::delete::{
    DEFINITION_CLEANUP, DeleteOptions, FOREGROUND, ORPHAN, Propagation, is_held,
};
pub(super) use self::watch::Watcher;
use super::fields::Writer;
use super::kind::Kind;
use super::object::{Object, text};
use super::store::{Key, Store};
use crate::intercept::{Body, LoggedRequest, Target, Verb, whole_body};
use crate::status::{Status, json_response};

const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

/// A status code and a body.
type Answer = Result<(u16, Value), Status>;

/// A request about a kind that is served.
#[derive(Clone)]
struct Call {
    request: LoggedRequest,
    kind: Arc<Kind>,
}

impl Store {
    pub(super) fn answer(&mut self, request: LoggedRequest) -> Response<Body> {
        let response = self.route(request);
        self.collect_garbage();
        response.unwrap_or_else(|status| status.into_response().map(whole_body))
    }

    /// Answers a request of the test's own about `kind`.
    pub(super) fn answer_directly(
        &mut self,
        kind: Arc<Kind>,
        request: LoggedRequest,
    ) -> Result<Value, Status> {
        let answer = self.dispatch(&Call { request, kind });
        self.collect_garbage();
        answer.map(|(_, body)| body)
    }

    fn route(&mut self, request: LoggedRequest) -> Result<Response<Body>, Status> {
        let target = request.target();
        if request.http().body().len() > MAX_BODY_BYTES {
            return Err(Status::new(
                413,
                format!("Request entity too large: limit is {MAX_BODY_BYTES}"),
            ));
        }
        let wants_metadata = wants_metadata(&request)?;
        if !request.path().starts_with("/api") && !request.path().starts_with("/version")
            || matches!(&*target.group, "authentication.k8s.io" | "authorization.k8s.io")
        {
            return Err(Status::not_modelled(request.path()));
        }
        if target.resource.is_empty() {
            return Ok(self
                .discover(request.path(), target)
                .map_or_else(no_such_page, |it| reply(200, &it)));
        }
        let Some(kind) = self.kinds().find(|kind| serves(kind, target)).cloned() else {
            return Ok(no_such_page());
        };
        let call = Call { request: request.clone(), kind };
        if target.parameter("dryRun").is_some_and(|value| value != "All") {
            return Err(Status::new(422, r#"dryRun: Unsupported value: supported values: "All""#));
        }
        if target.verb == Verb::Watch {
            return Ok(json_response(200, self.watch(call, wants_metadata)?));
        }
        let (code, body) = self.dispatch(&call)?;
        Ok(reply(code, &if wants_metadata { metadata_only(body) } else { body }))
    }

    fn dispatch(&mut self, call: &Call) -> Answer {
        let target = call.target();
        match (target.verb, target.subresource.as_str()) {
            (_, name) if !name.is_empty() && !call.kind.has_subresource(name) => {
                Err(Status::not_found(&call.kind, &target.name))
            }
            (Verb::Get | Verb::Update | Verb::Patch, "scale") => self.scale(call),
            (Verb::Create, "eviction") => self.evict(call),
            (Verb::List, _) => self.list(call),
            (Verb::Get, "" | "status") => self.existing(call).map(|object| (200, object)),
            (Verb::Create, "") if target.name.is_empty() => self.post(call),
            (Verb::Update, "" | "status") => self.put_object(call),
            (Verb::Patch, "" | "status") => self.patch(call),
            (Verb::Delete, "") => self.delete_one(call),
            (Verb::DeleteCollection, _) => self.delete_collection(call),
            (_, "" | "status" | "scale") => Err(Status::new(
                405,
                "the server does not allow this method on the requested resource",
            )),
            (_, name) => Err(Status::not_modelled(format!("{}/{name}", call.kind.plural))),
        }
    }

    /// The object that `call` names, in its version.
    fn find(&self, call: &Call) -> Result<Option<Value>, Status> {
        self.objects.get(&call.key()).map(|stored| call.kind.view(stored)).transpose()
    }

    fn existing(&self, call: &Call) -> Result<Value, Status> {
        self.find(call)?.ok_or_else(|| Status::not_found(&call.kind, &call.target().name))
    }

    fn writer<'a>(&self, call: &'a Call) -> Writer<'a> {
        let agent = call.request.header("user-agent").and_then(|agent| agent.split('/').next());
        let manager = call.target().parameter("fieldManager").or(agent).unwrap_or("unknown");
        Writer {
            kind: &call.kind,
            manager,
            subresource: &call.target().subresource,
            time: self.timestamp(0),
        }
    }
}

impl Call {
    fn target(&self) -> &Target {
        self.request.target()
    }

    fn key(&self) -> Key {
        Key::new(self.kind.storage(), &self.target().namespace, &self.target().name)
    }

    fn is_dry_run(&self) -> bool {
        self.target().parameter("dryRun").is_some()
    }

    fn content_type(&self) -> &str {
        let header = self.request.header("content-type").unwrap_or("application/json");
        header.split(';').next().unwrap_or_default().trim()
    }

    fn body(&self) -> Result<Value, Status> {
        let (bytes, content_type) = (self.request.http().body(), self.content_type());
        match serde_json::from_slice(bytes) {
            Ok(body) => Ok(body),
            Err(_) if content_type.ends_with("yaml") => serde_saphyr::from_slice(bytes)
                .map_err(|_| Status::new(400, "the body is not YAML")),
            Err(error) if content_type.ends_with("json") => {
                Err(Status::new(400, format!("the body is not JSON: {error}")))
            }
            Err(_) => Err(Status::not_modelled(format!("a body in {content_type}"))),
        }
    }

    /// `object` as the server holds it once decoded, if it is what the URL says it is.
    fn decode(&self, mut object: Value) -> Result<Value, Status> {
        let (kind, target) = (&self.kind, self.target());
        // What is wrong in a patched object is no fault of the request's syntax.
        let code = if target.verb == Verb::Patch { 422 } else { 400 };
        let found = kind.schema().normalize(&mut object);
        if !object["metadata"].is_object() || !found.undecodable.is_empty() {
            let fields = found.undecodable.join(", ");
            return Err(Status::new(
                code,
                format!("cannot be handled as a {}: wrong type at [{fields}]", kind.kind),
            ));
        }
        if let (Some(field), Some("Strict")) =
            (found.unknown.first(), target.parameter("fieldValidation"))
        {
            return Err(Status::new(
                code,
                format!("strict decoding error: unknown field {field:?}"),
            ));
        }
        for (field, expected) in [("apiVersion", &kind.api_version), ("kind", &kind.kind)] {
            let sent = text(&object[field]);
            if sent != expected && (kind.is_custom || !sent.is_empty()) {
                return Err(Status::new(
                    400,
                    format!(
                        "the {field} in the data ({sent}) does not match the expected {field} ({expected})"
                    ),
                ));
            }
            object[field] = json!(expected);
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|name, value| value != "" && name != "selfLink");
        }
        if kind.namespaced && ![&*target.namespace, ""].contains(&object.meta("namespace")) {
            return Err(Status::new(
                400,
                "the namespace of the provided object does not match the namespace sent on the request",
            ));
        }
        object.set_meta("namespace", kind.namespaced.then_some(&*target.namespace));
        if !target.name.is_empty() && object.meta("name") != target.name {
            let (sent, expected) = (object.meta("name"), &target.name);
            return Err(Status::new(
                400,
                format!(
                    "the name of the object ({sent}) does not match the name on the URL ({expected})"
                ),
            ));
        }
        create::convert_on_arrival(kind, &mut object);
        Ok(object)
    }
}

fn serves(kind: &Kind, target: &Target) -> bool {
    let spans_namespaces = matches!(target.verb, Verb::List | Verb::Watch);
    let is_in_scope =
        kind.namespaced != target.namespace.is_empty() || kind.namespaced && spans_namespaces;
    is_in_scope
        && (&*kind.plural, kind.group(), kind.version())
            == (&*target.resource, &*target.group, &*target.version)
}

/// Whether the first form of JSON that the request accepts is metadata alone.
fn wants_metadata(request: &LoggedRequest) -> Result<bool, Status> {
    let offers = request.header("accept").unwrap_or("*/*");
    let is_json = |offer: &&str| offer.starts_with("application/json") || offer.starts_with("*/*");
    let form = |offer: &str| match offer.split(';').find_map(|part| part.trim().strip_prefix("as="))
    {
        None => Some(false),
        Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Some(true),
        Some(_) => None,
    };
    let found = offers.split(',').map(str::trim).filter(is_json).find_map(form);
    found.ok_or_else(|| Status {
        code: 406,
        reason: "NotAcceptable",
        ..Status::not_modelled(offers)
    })
}

fn metadata_only(mut body: Value) -> Value {
    if body["kind"] == "Status" {
        return body;
    }
    let mut partial = json!({ "apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": body["metadata"].take() });
    if let (true, Value::Array(items)) = (partial.meta("name").is_empty(), body["items"].take()) {
        partial["kind"] = json!("PartialObjectMetadataList");
        partial["items"] = items.into_iter().map(metadata_only).collect();
    }
    partial
}

fn reply(code: u16, body: &Value) -> Response<Body> {
    json_response(code, whole_body(body.to_string().into()))
}

/// How the real server answers for a kind that it does not know.
fn no_such_page() -> Response<Body> {
    let mut response = json_response(404, whole_body(Bytes::from_static(b"404 page not found\n")));
    response.headers_mut().insert("content-type", http::HeaderValue::from_static("text/plain"));
    response
}
