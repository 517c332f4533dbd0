//! `get` and `list`.

use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use http::Method;

use super::{Client, Ignore};
use crate::cache::{Fetch, Form, Intake, Page, Record, Route, Search, unknown_index};
use crate::transport::Request;
use crate::{AsKey, Key, Metadata, Object, Query, Result};

type Visit<'a> = &'a mut (dyn FnMut(&Arc<Record>) + Send);

impl Client {
    /// The object with this key, or `None` if there is none.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::{Node, Pod};
    /// # async fn example(client: windlass::Client) -> windlass::Result<()> {
    /// let pod = client.get::<Pod>(("default", "web-0")).await?;
    /// let node = client.get::<Node>("worker-1").await?;
    /// # Ok(()) }
    /// ```
    pub async fn get<K: Object>(&self, key: impl AsKey) -> Result<Option<Arc<K>>> {
        let (key, dynamic) = (key.as_key(), self.settings.dynamic.as_ref());
        let at_hand = self.cache().known_route::<K, _>(dynamic, |route| {
            let informer = route.cached_by().filter(|_| !self.settings.live)?;
            informer
                .peek(route.form, self.locate(route, key).ok()?, |record| record.map(Found::new))
        });
        let found = match at_hand.flatten() {
            Some(found) => found,
            None => Box::pin(async {
                let route = self.read_route::<K>().await?;
                self.get_record(&route, &self.key(&route, key)?).await
            })
            .await?
            .map(Found::Encoded),
        };
        found.map(|found| found.decode(false)).transpose()
    }

    /// The objects that match, sorted by namespace and name.
    ///
    /// An object that does not decode fails the list with an error that names it, unless the query
    /// says to [skip](Query::skip_undecodable) such objects.
    pub async fn list<K: Object>(&self, query: Query) -> Result<Vec<Arc<K>>> {
        let route = self.read_route::<K>().await?;
        let query = self.scope(&route, query)?;
        let informer = route.cached_by().filter(|_| !self.settings.live);
        let stamp = informer.and_then(|informer| informer.stamp(route.form, &query));
        if let Some(objects) = informer.zip(stamp).and_then(|(it, stamp)| it.repeat_scan(stamp)) {
            return Ok(objects);
        }
        let skip = query.skip_undecodable;
        let mut found = Vec::<Found<K>>::new();
        self.visit(&route, query, &mut |record| found.push(Found::new(record))).await?;
        let length = found.len();
        let decode = |keep| {
            let mut objects = Vec::with_capacity(length);
            for object in found {
                match object.decode(keep) {
                    Ok(object) => objects.push(object),
                    Err(_) if skip => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(objects)
        };
        match informer {
            Some(informer) => informer.decode_list(length, stamp, decode),
            None => decode(false),
        }
    }

    /// The keys of the objects that match, sorted. Nothing is decoded, so this suits mappers.
    pub async fn list_keys<K: Object>(&self, query: Query) -> Result<Vec<Key>> {
        let route = self.read_route::<Metadata<K>>().await?;
        let mut keys = Vec::new();
        self.visit(&route, query, &mut |record| keys.push(record.key.clone())).await?;
        Ok(keys)
    }

    /// Lists from the server, `page_size` objects at a time, for lists too large to hold.
    ///
    /// All pages show one moment. If the server has forgotten that moment, which takes about five
    /// minutes, the stream ends with an error. An object that does not decode is an error item.
    pub fn list_paged<K: Object>(
        &self,
        query: Query,
        page_size: u32,
    ) -> impl Stream<Item = Result<Arc<K>>> + Send + Unpin + use<K> {
        let start = (self.clone(), query, Some(None));
        let pages = stream::try_unfold(start, move |(client, query, token)| async move {
            let Some(token) = token else { return Ok(None) };
            let route = client.route::<K>().await?;
            let scoped = client.scope(&route, query.clone())?;
            let page = Page { limit: Some(page_size.max(1)), token, cached: false };
            let (records, token) = client.list_live(&route, &scoped, page).await?;
            let objects = records.into_iter().map(|record| record.read::<K>());
            let objects = objects.filter(move |object| !scoped.skip_undecodable || object.is_ok());
            Ok::<_, crate::Error>(Some((stream::iter(objects), (client, query, token.map(Some)))))
        });
        Box::pin(pages.try_flatten())
    }

    async fn read_route<K: Object>(&self) -> Result<Arc<Route>> {
        match self.settings.live {
            true => self.route::<K>().await,
            false => self.cache().read_route::<K>(self.settings.dynamic.as_ref()).await,
        }
    }

    pub(crate) async fn get_record(&self, route: &Route, key: &Key) -> Result<Option<Arc<Record>>> {
        match route.reader(key.namespace()).filter(|_| !self.settings.live) {
            Some(informer) => informer.get(route.form, key.as_key()).await,
            None => self.get_live(route, route.form, key).await.ignore_not_found(),
        }
    }

    pub(crate) async fn get_live(
        &self,
        route: &Route,
        form: Form,
        key: &Key,
    ) -> Result<Arc<Record>> {
        let (services, kind) = (self.cache().services(), &route.endpoint.kind);
        let getting = async {
            let request = Request::new(Method::GET, route.endpoint.object_path(key, None)?);
            services.count_live_read(kind, "get");
            let response = services.transport.send(request.accept(form.accept())).await?;
            let encoding = response.encoding();
            Intake::plain(kind, true).open(form, encoding).reply(&response.bytes().await?)
        };
        getting
            .await
            .map_err(|error| self.failed(route, error.context(format!("get {kind} {key}"))))
    }

    /// Visits the matches in the order of their keys.
    pub(crate) async fn visit(&self, route: &Route, query: Query, visit: Visit<'_>) -> Result<()> {
        let query = self.scope(route, query)?;
        let cached = route.reader(&query.namespace).filter(|_| query.fields.needs_only_key());
        match cached {
            _ if self.settings.live => {}
            Some(informer) => return informer.list(route.form, &query, visit).await,
            None => route.note_uncached_list(),
        }
        let (mut records, _) = Box::pin(self.list_live(route, &query, Page::default())).await?;
        records.sort_by(|a, b| a.key.cmp(&b.key));
        records.iter().for_each(visit);
        Ok(())
    }

    /// One page of matches, and the token of the next.
    async fn list_live(
        &self,
        route: &Route,
        query: &Query,
        page: Page,
    ) -> Result<(Vec<Arc<Record>>, Option<String>)> {
        let (services, endpoint) = (self.cache().services(), &route.endpoint);
        let (search, form) = match (&route.informer, query.indexed.first()) {
            (_, None) => (Search { query, indexed: Vec::new() }, route.form),
            // An index needs the view that it was written for, which may be more than this one.
            (Some(informer), Some(_)) => (informer.search(query)?, route.reply_form()),
            (None, Some((name, _))) => return Err(unknown_index(&endpoint.kind, name)),
        };
        services.count_live_read(&endpoint.kind, "list");
        let intake = Intake::plain(&endpoint.kind, true);
        let fetch =
            Fetch { transport: &services.transport, endpoint, query, form, intake: &intake };
        let mut records = Vec::new();
        let keep = |record| records.extend(Some(Arc::new(record)).filter(|r| search.matches(r)));
        let list = fetch.list(page, None, keep).await.map_err(|error| self.failed(route, error))?;
        Ok((records, list.continue_token))
    }
}

/// What a read takes from the store under its lock. Decoding waits until the lock is released.
enum Found<K> {
    Decoded(Arc<K>),
    Encoded(Arc<Record>),
}

impl<K: Object> Found<K> {
    fn new(record: &Arc<Record>) -> Self {
        record.already_decoded().map_or_else(|| Self::Encoded(record.clone()), Self::Decoded)
    }

    fn decode(self, keep: bool) -> Result<Arc<K>> {
        match self {
            Self::Decoded(object) => Ok(object),
            Self::Encoded(record) => record.read_keeping(keep),
        }
    }
}
