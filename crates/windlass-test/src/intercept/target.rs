//! What a request asks for, read from its method and URL as the API server reads it.

use http::{Method, Uri};
use percent_encoding::percent_decode_str;

/// The verb of a request, as RBAC names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// Read one object, or a path that is no resource.
    Get,
    /// Read a collection.
    List,
    /// Follow a collection.
    Watch,
    /// POST.
    Create,
    /// PUT.
    Update,
    /// PATCH, which includes apply.
    Patch,
    /// Delete one object.
    Delete,
    /// Delete a collection.
    DeleteCollection,
}

impl Verb {
    pub(crate) fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

/// The parts of a request's URL. Each is empty where the URL has none.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) verb: Verb,
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) namespace: String,
    pub(crate) resource: String,
    pub(crate) name: String,
    pub(crate) subresource: String,
    parameters: Vec<(String, String)>,
}

impl Target {
    pub(crate) fn parse(method: &Method, uri: &Uri) -> Self {
        let segments: Vec<_> = uri.path().split('/').filter(|part| !part.is_empty()).collect();
        let (group, rest) = match segments.as_slice() {
            ["api", rest @ ..] => ("", rest),
            ["apis", group, rest @ ..] => (*group, rest),
            _ => ("", &[][..]),
        };
        let (version, rest) = rest.split_first().unwrap_or((&"", &[]));
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let decode = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let part = |index: usize| decode(rest.get(index).copied().unwrap_or_default());
        let query = uri.query().unwrap_or_default().as_bytes();
        let mut target = Self {
            verb: Verb::Get,
            group: group.to_owned(),
            version: version.to_string(),
            namespace: decode(namespace),
            resource: part(0),
            name: part(1),
            subresource: part(2),
            parameters: form_urlencoded::parse(query).into_owned().collect(),
        };
        let is_collection = !target.resource.is_empty() && target.name.is_empty();
        target.verb = match *method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if is_collection => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ if is_collection && target.flag("watch") => Verb::Watch,
            _ if is_collection => Verb::List,
            _ => Verb::Get,
        };
        target
    }

    /// A query parameter, unless it is absent or empty.
    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.parameters.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.parameter(name).is_some_and(|value| !matches!(value, "false" | "0"))
    }
}
