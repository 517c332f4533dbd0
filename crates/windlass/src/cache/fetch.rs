//! List and watch requests, parsed as they stream in.

use std::time::Duration;

use http::Method;
use windlass_wire::{ListDecoder, ListMeta};

use super::body::Packer;
use super::codec::unreadable;
use super::{Form, Intake, Record};
use crate::object::Endpoint;
use crate::transport::{Request, Response, Transport, url};
use crate::{Error, Query, Result};

/// The objects of one kind that the server finds for a query's namespace and selectors.
#[derive(Clone, Copy)]
pub(crate) struct Fetch<'a> {
    pub(crate) transport: &'a Transport,
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) query: &'a Query,
    pub(crate) form: Form,
    pub(crate) intake: &'a Intake,
}

/// Part of a list. The default is all of it.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) limit: Option<u32>,
    pub(crate) token: Option<String>,
    /// Asks for what the server's watch cache holds, however old.
    pub(crate) cached: bool,
}

impl Fetch<'_> {
    /// Lists the current state, which includes every write that has completed.
    pub(crate) async fn list(
        self,
        page: Page,
        mut packer: Option<&mut Packer>,
        mut sink: impl FnMut(Record) + Send,
    ) -> Result<ListMeta> {
        let listing = async {
            let limit = page.limit.map(|limit| ("limit", limit.to_string()));
            let token = page.token.map(|token| ("continue", token));
            let cached = page.cached.then(|| ("resourceVersion", "0".to_owned()));
            let request = self.request([limit, token, cached].into_iter().flatten())?;
            let mut response = self.transport.send(request.accept(self.form.accept_list())).await?;
            let mut ingest = self.intake.open(self.form, response.encoding());
            let mut decoder = ListDecoder::new(response.encoding());
            while let Some(chunk) = response.chunk().await? {
                decoder.push(chunk);
                while let Some(item) = decoder.next_item().map_err(unreadable)? {
                    sink(ingest.record(item, packer.as_deref_mut())?);
                }
            }
            decoder.finish().map_err(unreadable)
        };
        listing.await.map_err(|error| self.failed("list", error))
    }

    /// Watches from `version`, or else streams the current state first.
    pub(super) async fn watch(self, version: Option<&str>, duration: Duration) -> Result<Response> {
        let start = match version {
            Some(version) => vec![("resourceVersion", version)],
            None => vec![("sendInitialEvents", "true"), ("resourceVersionMatch", "NotOlderThan")],
        };
        let seconds = duration.as_secs().to_string();
        let always =
            [("watch", "true"), ("allowWatchBookmarks", "true"), ("timeoutSeconds", &seconds)];
        let parameters =
            always.into_iter().chain(start).map(|(name, value)| (name, value.to_owned()));
        let request = self.request(parameters)?.accept(self.form.accept()).watch();
        // Whoever resumes must learn that the server was away.
        let request = if version.is_some() { request.no_retry() } else { request };
        self.transport.send(request).await.map_err(|error| self.failed("watch", error))
    }

    pub(super) fn failed(self, verb: &str, error: Error) -> Error {
        let kind = &self.endpoint.kind;
        match self.query.namespace.as_str() {
            "" => error.context(format_args!("{verb} {kind}")),
            namespace => error.context(format_args!("{verb} {kind} in namespace {namespace}")),
        }
    }

    fn request(self, parameters: impl Iterator<Item = (&'static str, String)>) -> Result<Request> {
        let path = self.endpoint.collection_path(&self.query.namespace)?;
        Ok(Request::new(
            Method::GET,
            url(path, self.query.parameters().into_iter().chain(parameters)),
        ))
    }
}
