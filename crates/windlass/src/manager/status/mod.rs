//! The status page, which answers "why is my object not converging?", and its JSON twin.
//!
//! The page is three fixed files. All that varies reaches it as JSON and is shown as text.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST};
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use super::Shared;
use super::controllers::Controllers;
use super::election::Election;
use super::probes::Probes;
use super::servers::{not_found, unless_read};
use super::sharding::Sharding;
use crate::Cache;
use crate::clusters::Clusters;
use crate::controller::ControllerReport;
use crate::serve::{Request, Response, respond, text};

const SAMPLE_PERIOD: Duration = Duration::from_secs(2);
const SAMPLES_KEPT: usize = 60;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; frame-ancestors 'none'";

pub(super) struct StatusPage {
    name: String,
    local_only: bool,
    born: Instant,
    cache: Cache,
    election: Option<Arc<Election>>,
    sharding: Option<Arc<Sharding>>,
    probes: Arc<Probes>,
    controllers: Controllers,
    clusters: Clusters,
    histories: Mutex<HashMap<String, History>>,
}

#[derive(Default)]
struct History {
    totals: (u64, u64),
    rates: VecDeque<Rates>,
}

/// Per second, over one sample period.
#[derive(Clone, Serialize)]
struct Rates {
    reconciles: f32,
    errors: f32,
}

#[derive(Serialize)]
struct ControllerStatus {
    #[serde(flatten)]
    report: ControllerReport,
    rates: VecDeque<Rates>,
}

impl StatusPage {
    pub(super) fn new(manager: &Shared, address: SocketAddr) -> Self {
        Self {
            name: manager.name.clone(),
            local_only: address.ip().is_loopback(),
            born: Instant::now(),
            cache: manager.cluster.cache().clone(),
            election: manager.election.clone(),
            sharding: manager.sharding.clone(),
            probes: manager.probes.clone(),
            controllers: manager.controllers.clone(),
            clusters: manager.clusters.clone(),
            histories: Mutex::default(),
        }
    }

    /// Samples the controllers for ever, so that the plots have a past when the page is opened.
    pub(super) async fn keep_history(&self) {
        loop {
            let since = Instant::now();
            tokio::time::sleep(SAMPLE_PERIOD).await;
            let rate = |count: u64| count as f32 / since.elapsed().as_secs_f32();
            let (controllers, mut histories) = (self.controllers.probes(), self.histories.lock());
            let mut before = std::mem::take(&mut *histories);
            for controller in controllers {
                let History { totals, mut rates } =
                    before.remove(&controller.title()).unwrap_or_default();
                let (reconciles, errors) = controller.totals();
                if rates.len() == SAMPLES_KEPT {
                    rates.pop_front();
                }
                rates.push_back(Rates {
                    reconciles: rate(reconciles.saturating_sub(totals.0)),
                    errors: rate(errors.saturating_sub(totals.1)),
                });
                histories
                    .insert(controller.title(), History { totals: (reconciles, errors), rates });
            }
        }
    }

    pub(super) async fn answer(self: Arc<Self>, request: Request) -> Response {
        if let Some(refusal) = unless_read(request.method()) {
            return refusal;
        }
        if self.local_only && !is_addressed_locally(&request) {
            return text(StatusCode::FORBIDDEN, "open this page as localhost, or by IP address\n");
        }
        let (content_type, body) = match request.uri().path() {
            "/" => ("text/html; charset=utf-8", include_str!("page.html").to_owned()),
            "/page.css" => ("text/css; charset=utf-8", include_str!("page.css").to_owned()),
            "/page.js" => ("text/javascript; charset=utf-8", include_str!("page.js").to_owned()),
            "/status.json" => {
                ("application/json", self.status(request.uri().query().unwrap_or_default()).await)
            }
            _ => return not_found(),
        };
        let mut response = respond(StatusCode::OK, content_type, body);
        response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }

    async fn status(&self, query: &str) -> String {
        let filter = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "filter");
        let filter = filter.map(|(_, text)| text).unwrap_or_default();
        let (ready, checks) = self.probes.all_conditions().await;
        let controllers = self.controllers.probes().into_iter().map(|controller| {
            let report = controller.report_matching(&filter);
            let rates =
                self.histories.lock().get(&report.name).map(|history| history.rates.clone());
            ControllerStatus { report, rates: rates.unwrap_or_default() }
        });
        let status = json!({
            "name": self.name,
            "uptime_seconds": self.born.elapsed().as_secs(),
            "filter": filter,
            "ready": ready,
            "checks": checks,
            "election": self.election.as_deref().map(Election::report),
            "shard": self.sharding.as_deref().map(Sharding::report),
            "sample_seconds": SAMPLE_PERIOD.as_secs(),
            "samples_kept": SAMPLES_KEPT,
            "controllers": controllers.collect::<Vec<_>>(),
            "caches": self.cache.report(),
            "clusters": super::clusters::report(&self.clusters),
        });
        status.to_string()
    }
}

/// A web site can point its own name at 127.0.0.1 to read what is served there. It cannot make the
/// browser send another name.
fn is_addressed_locally(request: &Request) -> bool {
    let header = request.headers().get(HOST).map(|host| Authority::try_from(host.as_bytes()).ok());
    header.unwrap_or_else(|| request.uri().authority().cloned()).is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}
