//! An OpenAPI schema, of a built-in kind or from a CRD, and what the server does by it.

use serde_json::Value;

use super::builtin;
use super::object::{items, text};

/// A node of a schema, together with the built-in type that it refers to, if any.
#[derive(Clone, Copy)]
pub(crate) struct Schema<'a> {
    own: &'a Value,
    referred: &'a Value,
}

/// How the items of a list are told apart when several managers share it.
pub(super) enum ListType<'a> {
    Atomic,
    Set,
    Map(&'a [Value]),
}

/// What [`Schema::normalize`] came across, each as the path of a field.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) unknown: Vec<String>,
    /// Values of the wrong type in a built-in type, which the real server fails to decode.
    pub(super) undecodable: Vec<String>,
}

impl<'a> Schema<'a> {
    /// Allows anything. Its maps are shared key by key, and its lists are atomic.
    pub(super) const ANY: Schema<'static> = Schema { own: &Value::Null, referred: &Value::Null };

    pub(super) fn new(own: &'a Value) -> Self {
        let referred = own["$ref"].as_str().and_then(builtin::schema);
        Self { own, referred: referred.unwrap_or(&Value::Null) }
    }

    pub(super) fn keyword(self, name: &str) -> &'a Value {
        self.own.get(name).unwrap_or(&self.referred[name])
    }

    /// The schema of a declared field.
    pub(super) fn property(self, name: &str) -> Option<Self> {
        self.keyword("properties").get(name).map(Self::new)
    }

    /// The schema of a field or a map's entry, unless the server would drop it.
    pub(super) fn field(self, name: &str) -> Option<Self> {
        let entries = self.keyword("additionalProperties");
        let keeps_any = self.keyword("x-kubernetes-preserve-unknown-fields") == true
            || self.keyword("type").is_null()
            || self.is_built_in() && self.keyword("properties").is_null();
        let is_embedded_header = self.keyword("x-kubernetes-embedded-resource") == true
            && matches!(name, "apiVersion" | "kind" | "metadata");
        if is_embedded_header {
            return Some(Schema::ANY);
        }
        let entry = || (!entries.is_null()).then(|| Self::new(entries));
        self.property(name).or_else(entry).or(keeps_any.then_some(Schema::ANY))
    }

    pub(super) fn item(self) -> Self {
        Self::new(self.keyword("items"))
    }

    pub(super) fn list_type(self) -> ListType<'a> {
        match text(self.keyword("x-kubernetes-list-type")) {
            "set" => ListType::Set,
            "map" => ListType::Map(items(self.keyword("x-kubernetes-list-map-keys"))),
            _ => ListType::Atomic,
        }
    }

    /// Whether `value` is owned, compared and replaced as a whole.
    pub(super) fn is_atomic(self, value: &Value) -> bool {
        match value {
            Value::Object(_) => self.keyword("x-kubernetes-map-type") == "atomic",
            Value::Array(_) => matches!(self.list_type(), ListType::Atomic),
            _ => true,
        }
    }

    fn is_built_in(self) -> bool {
        !self.referred.is_null()
    }

    pub(super) fn has_type_of(self, value: &Value) -> bool {
        match text(self.keyword("type")) {
            "object" => value.is_object(),
            "array" => value.is_array(),
            "string" => value.is_string(),
            "boolean" => value.is_boolean(),
            "number" => value.is_number(),
            "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            _ => true,
        }
    }

    /// Gives `value` the form in which it is stored: without unknown fields and needless nulls,
    /// and with the defaults that the schema states.
    pub(super) fn normalize(self, value: &mut Value) -> Findings {
        let mut findings = Findings::default();
        self.normalize_at("", false, value, &mut findings);
        findings
    }

    /// The value of a built-in type with nothing set: its nested structs, and null for each list
    /// that is written even when empty.
    pub(super) fn zero_value(self) -> Value {
        let zero = |(name, property): (&String, &Value)| {
            let is_required =
                items(self.keyword("required")).iter().any(|required| required == name);
            match property.get("default") {
                Some(Value::Object(_)) => Some((name.clone(), Schema::new(property).zero_value())),
                _ => (is_required && property["type"] == "array")
                    .then(|| (name.clone(), Value::Null)),
            }
        };
        self.keyword("properties").as_object().into_iter().flatten().filter_map(zero).collect()
    }

    fn normalize_at(
        self,
        path: &str,
        within_built_in: bool,
        value: &mut Value,
        found: &mut Findings,
    ) {
        let built_in = self.is_built_in() || within_built_in && !self.own.is_null();
        if !self.has_type_of(value) {
            found.undecodable.extend(built_in.then(|| path.to_owned()));
        } else if let Value::Array(list) = value {
            for (index, item) in list.iter_mut().enumerate() {
                self.item().normalize_at(&format!("{path}[{index}]"), built_in, item, found);
            }
        } else if let Value::Object(fields) = value {
            fields.retain(|name, value| match self.field(name) {
                Some(field) => !field.omits(value, built_in),
                None => {
                    found.unknown.push(join(path, name));
                    false
                }
            });
            for (name, property) in self.keyword("properties").as_object().into_iter().flatten() {
                if let (Some(default), false) = (property.get("default"), fields.contains_key(name))
                {
                    fields.insert(name.clone(), default.clone());
                }
            }
            for (name, value) in fields {
                let field = self.field(name).unwrap_or(Schema::ANY);
                field.normalize_at(&join(path, name), built_in, value, found);
            }
        }
    }

    /// Whether a field with this schema and `value` is stored as absent.
    fn omits(self, value: &Value, built_in: bool) -> bool {
        match value {
            _ if self.own.is_null() => false,
            Value::Null => {
                self.keyword("nullable") != true && (built_in || !self.keyword("type").is_null())
            }
            Value::Array(list) => built_in && list.is_empty() && self.keyword("type") == "array",
            Value::Object(map) => {
                built_in && map.is_empty() && self.own.get("additionalProperties").is_some()
            }
            _ => false,
        }
    }
}

pub(super) fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}
