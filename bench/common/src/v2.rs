//! A second version of the Router, which renames two fields and moves one.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kinds::{self as v1, Route, RouterStatus};

/// An HTTP router.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "bench.example.com", version = "v2", kind = "Router", namespaced)]
#[kube(status = "RouterStatus", doc = "An HTTP router, as the conversion workload asks for it.")]
pub struct RouterSpec {
    hostnames: Vec<String>,
    tls: Tls,
    replicas: i32,
    rules: Vec<Route>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct Tls {
    secret: String,
}

impl From<v1::Router> for Router {
    fn from(v1::Router { metadata, spec, status }: v1::Router) -> Self {
        let v1::RouterSpec { hosts, tls_secret, replicas, routes } = spec;
        let tls = Tls { secret: tls_secret };
        let spec = RouterSpec { hostnames: hosts, tls, replicas, rules: routes };
        Self { metadata, spec, status }
    }
}

impl From<Router> for v1::Router {
    fn from(Router { metadata, spec, status }: Router) -> Self {
        let RouterSpec { hostnames, tls, replicas, rules } = spec;
        let spec =
            v1::RouterSpec { hosts: hostnames, tls_secret: tls.secret, replicas, routes: rules };
        Self { metadata, spec, status }
    }
}
