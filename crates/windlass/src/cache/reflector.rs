//! Keeps one partition equal to the server: list, watch, and recover from whatever ends the watch.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use windlass_wire::{EventType, WatchDecoder};

use super::body::Packer;
use super::codec::{Ingest, unreadable};
use super::doubt::Read;
use super::fetch::{Fetch, Page};
use super::informer::Informer;
use super::partition::Partition;
use super::shard::Sieve;
use super::store::ListStart;
use super::table::Table;
use super::{Delta, Form, Origin, Record, Version};
use crate::transport::{Request, Response, status_error};
use crate::{Backoff, Error, ErrorKind, Exponential, Result};

const BACKOFF: Exponential = Exponential::new(Duration::from_millis(100), Duration::from_secs(5));
/// A watch that lasted this long ends a run of failures.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);
/// After this many attempts in a row, a watch that ends early and empty counts as a fault.
const MAX_FRUITLESS: u32 = 3;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// How long the server is trusted to have kept its history while watches end without a fault.
const TRUST_HISTORY_FOR: Duration = Duration::from_secs(240);
/// A streaming list that is silent for this long is given up for an ordinary list.
const STREAMING_PATIENCE: Duration = Duration::from_secs(10);
/// How long past its `timeoutSeconds` a watch may stay open before it counts as dead.
const WATCH_OVERTIME: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 500;
const TIDY_EVERY: Duration = Duration::from_secs(10);

pub(super) async fn run(informer: Arc<Informer>, partition: Arc<Partition>) {
    let mut reflector = Reflector {
        informer: &informer,
        partition: &partition,
        packer: Packer::default(),
        resume_from: None,
        history_checked: None,
        interrupted_at: None,
        listed_ahead: None,
        turn: None,
    };
    tokio::join!(reflector.run(), tidy(&informer, &partition));
}

/// Bounds what our own writes leave behind in the store.
async fn tidy(informer: &Informer, partition: &Partition) {
    loop {
        sleep(TIDY_EVERY).await;
        informer.tidy_scans();
        partition.state.read().store.replies().for_each(|reply| reply.forget_decoded());
        if !partition.state.read().watching {
            continue;
        }
        let overdue = partition.state.write().store.sweep();
        // Only an open watch can be late. Asking during a list would cancel it, round after round.
        if overdue && partition.state.read().following {
            tracing::warn!(kind = %informer.kind(), "the watch has not reported a write; listing again");
            partition.request_relist();
        }
        // A failure leaves the doubts for the next round, or for the reader that they affect.
        _ = informer.settle(partition, Read::Expired).await;
    }
}

/// Waits for a request for a list, past the first `heeded`. If a watch is open, also waits for the
/// partition's turn, so that the store stays current until then.
async fn relist_due<'a>(
    informer: &'a Informer,
    partition: &Partition,
    heeded: u64,
) -> Option<SemaphorePermit<'a>> {
    _ = partition.relists.subscribe().wait_for(|requests| *requests > heeded).await;
    if !partition.state.read().following {
        return None;
    }
    informer.listings.acquire().await.ok()
}

struct Reflector<'a> {
    informer: &'a Informer,
    partition: &'a Partition,
    packer: Packer,
    /// `None` when the next step is a list.
    resume_from: Option<String>,
    /// When the server was last seen to be at or past `resume_from`; `None` after a fault.
    history_checked: Option<Instant>,
    /// Where the watch of a kind that follows the shard was given up for a list. The list cannot
    /// show the deletion of an object that another replica stored, so the watch goes on from here.
    interrupted_at: Option<String>,
    /// The version of that list. Of the events up to it, only deletions are news.
    listed_ahead: Option<Version>,
    /// Leave to list, which was waited for while the watch was still open.
    turn: Option<SemaphorePermit<'a>>,
}

/// An open watch.
struct Stream {
    response: Response,
    decoder: WatchDecoder,
    ingest: Ingest,
    deadline: Instant,
}

/// A list that is being received. Readers see none of it until it is whole.
struct Listing {
    records: Table,
    form: Form,
    sieve: Option<Box<Sieve>>,
    start: ListStart,
    request: u64,
}

impl<'a> Reflector<'a> {
    async fn run(&mut self) {
        let (informer, partition) = (self.informer, self.partition);
        let mut heeded = *partition.relists.borrow();
        let (mut failures, mut pause) = (0u32, Duration::ZERO);
        loop {
            self.partition.state.write().following = false;
            let mut opened = None;
            let attempt = async {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                let stream = match self.open().await {
                    Ok(stream) => stream,
                    Err(error) => return Err(self.unless_from_gateway(error).await),
                };
                let (since, from) = (*opened.insert(Instant::now()), self.resume_from.clone());
                self.partition.state.write().following = true;
                self.follow(stream).await?;
                let fruitless = since.elapsed() < HEALTHY_AFTER && self.resume_from == from;
                if fruitless && failures >= MAX_FRUITLESS {
                    let error = Error::new(ErrorKind::Other, "it keeps ending with no event");
                    return Err(self.fetch().failed("watch", error));
                }
                Ok(())
            };
            let end = tokio::select! {
                end = attempt => end,
                turn = relist_due(informer, partition, heeded) => {
                    (self.turn, heeded) = (turn, *partition.relists.borrow());
                    let position = self.resume_from.take().filter(|_| self.informer.follows_shard());
                    self.interrupted_at = self.interrupted_at.take().or(position);
                    pause = Duration::ZERO;
                    continue;
                }
            };
            self.packer.sweep();
            let healthy = opened.is_some_and(|opened| opened.elapsed() >= HEALTHY_AFTER);
            failures = if healthy { end.is_err().into() } else { failures.saturating_add(1) };
            pause = if failures == 0 { Duration::ZERO } else { BACKOFF.delay(failures) };
            if let Err(error) = end {
                pause += error.retry_after().unwrap_or_default().min(LONGEST_RETRY_AFTER);
                self.recover_from(error);
            }
        }
    }

    fn recover_from(&mut self, error: Error) {
        self.history_checked = None;
        let listing = self.resume_from.is_none();
        let outdated = error.is_expired() || error.is_version_too_large();
        // A watch that failed for a reason of its own may fail again at the same event.
        if !matches!(error.kind(), ErrorKind::Transport | ErrorKind::Timeout) && !is_refusal(&error)
        {
            self.resume_from = None;
        }
        if outdated && !listing {
            return tracing::debug!(%error, "listing again");
        }
        if error.kind() == ErrorKind::UnknownKind {
            self.informer.empty(self.partition);
        }
        self.informer.report(self.partition, Err(error));
    }

    /// A gateway that has lost its route answers 404 too, but then to everything.
    async fn unless_from_gateway(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::UnknownKind
            && let Err(probe) =
                self.fetch().transport.send(Request::new(Method::GET, "/api".into())).await
            && probe.kind() == ErrorKind::UnknownKind
        {
            let message = "whatever answers is not the API server: it has no /api (404)";
            return self.fetch().failed("watch", Error::new(ErrorKind::Transport, message));
        }
        error
    }

    async fn open(&mut self) -> Result<Stream> {
        if let Some(version) = self.resume_from.clone() {
            // A server that was away may be back with another etcd, whose revision has already
            // caught up with ours. Only a list would show that.
            let resumed = self.resume(&version).await;
            self.resume_from.take_if(|_| resumed.as_ref().is_err_and(|error| !is_refusal(error)));
            return resumed;
        }

        let _turn = match self.turn.take() {
            None => self.informer.listings.acquire().await.ok(),
            turn => turn,
        };
        // Whoever asks for a list may doubt that watches are timely, so it is not streamed.
        let requests = *self.partition.relists.borrow();
        let requested = requests > self.partition.state.read().relisted;
        if !requested && !self.partition.state.read().rewound {
            match self.stream_list().await {
                Err(error) if may_lack_streaming(&error) => {
                    tracing::debug!(%error, "falling back to an ordinary list");
                }
                outcome => return outcome,
            }
        }
        let version = match self.list((!requested).then_some(PAGE_SIZE)).await {
            Err(error) if error.is_expired() => self.list(None).await,
            Err(error) if error.is_timeout() && requested => self.list(Some(PAGE_SIZE)).await,
            outcome => outcome,
        }?;
        let checked = self.informer.check_watch_cache(self.partition).await;
        checked.inspect_err(|_| self.resume_from = None)?;
        let listed = Version::new(&version);
        let earlier = self.interrupted_at.take().filter(|earlier| Version::new(earlier) < listed);
        self.listed_ahead = earlier.as_ref().map(|_| listed);
        let version = self.resume_from.insert(earlier.unwrap_or(version)).clone();
        self.watch(Some(&version)).await
    }

    async fn resume(&mut self, version: &str) -> Result<Stream> {
        if self.history_checked.is_none_or(|at| at.elapsed() >= TRUST_HISTORY_FOR) {
            if self.informer.is_ahead_of_etcd(&self.partition.scope, Version::new(version)).await? {
                self.informer.rewind(self.partition);
                // That has asked for a list, which takes the place of this attempt.
                return std::future::pending().await;
            }
            self.history_checked = Some(Instant::now());
        }
        self.watch(Some(version)).await
    }

    async fn watch(&self, version: Option<&str>) -> Result<Stream> {
        let fetch = self.fetch();
        let duration = Duration::from_secs(fastrand::u64(300..600));
        let response = fetch.watch(version, duration).await?;
        Ok(Stream {
            decoder: WatchDecoder::new(response.encoding()),
            ingest: fetch.intake.open(fetch.form, response.encoding()),
            deadline: Instant::now() + duration + WATCH_OVERTIME,
            response,
        })
    }

    async fn list(&mut self, limit: Option<u32>) -> Result<String> {
        let mut listing = self.start_listing();
        let (fetch, partition) = (Fetch { form: listing.form, ..self.fetch() }, self.partition);
        let mut token = None;
        loop {
            let keep = |record| listing.add(record, partition);
            let page = fetch
                .list(Page { limit, token, cached: false }, Some(&mut self.packer), keep)
                .await?;
            token = page.continue_token;
            if token.is_none() {
                self.finish_listing(listing, &page.resource_version);
                return Ok(page.resource_version);
            }
        }
    }

    async fn stream_list(&mut self) -> Result<Stream> {
        let mut listing = self.start_listing();
        let mut stream = self.watch(None).await?;
        let received = self.receive_initial_events(&mut stream, &mut listing).await;
        let version = received.map_err(|error| self.fetch().failed("watch", error))?;
        self.finish_listing(listing, &version);
        Ok(stream)
    }

    async fn receive_initial_events(
        &mut self,
        stream: &mut Stream,
        listing: &mut Listing,
    ) -> Result<String> {
        let Stream { response, decoder, ingest, .. } = stream;
        let unfinished = || Error::new(ErrorKind::Other, "the streaming list did not finish");
        let mut patience = STREAMING_PATIENCE;
        loop {
            let waiting_since = Instant::now();
            let chunk = timeout(patience, response.chunk()).await.map_err(|_| unfinished())??;
            decoder.push(chunk.ok_or_else(unfinished)?);
            // A server that ignores the request for an end marker goes on with ordinary events.
            patience = patience.saturating_sub(waiting_since.elapsed());
            while let Some(event) = decoder.next_event().map_err(unreadable)? {
                match event.event_type {
                    EventType::Added => {
                        patience = STREAMING_PATIENCE;
                        listing.add(
                            ingest.record(event.object, Some(&mut self.packer))?,
                            self.partition,
                        );
                    }
                    EventType::Modified => {
                        listing.add(
                            ingest.record(event.object, Some(&mut self.packer))?,
                            self.partition,
                        );
                    }
                    EventType::Deleted => {
                        _ = listing.records.set(&ingest.record(event.object, None)?.key, None)
                    }
                    EventType::Bookmark => {
                        if let (version, true) = ingest.bookmark(event.object)? {
                            return Ok(version);
                        }
                    }
                    EventType::Error => {
                        return Err(status_error(response.encoding(), event.object));
                    }
                }
            }
        }
    }

    fn start_listing(&mut self) -> Listing {
        let request = *self.partition.relists.borrow();
        self.partition.state.write().listing = true;
        // Read only now, since whoever needs a larger form asks for a list only if one has begun.
        let (form, sieve) = (self.informer.form(), self.informer.sieve());
        self.packer.sieve.clone_from(&sieve);
        let start = self.partition.state.read().store.start_list();
        Listing { records: Table::default(), form, sieve, start, request }
    }

    fn finish_listing(&mut self, listing: Listing, version: &str) {
        let Listing { records, form, sieve, start, request } = listing;
        self.informer.relists.inc();
        self.informer.notice_rewind(self.partition, Version::new(version));
        self.informer.apply(self.partition, |state| {
            if state.recoveries.take().is_some() {
                self.informer.services.recoveries.send_replace(());
            }
            let synced = (request >= state.barrier).then_some(form);
            (state.synced, state.listing, state.relisted) = (synced, false, request);
            let mut deltas = state.store.replace(&records, Version::new(version), start);
            deltas.extend(self.informer.filled_through(sieve, state));
            deltas
        });
        self.informer.announce();
        (self.resume_from, self.listed_ahead) = (Some(version.to_owned()), None);
        self.history_checked = Some(Instant::now());
    }

    /// Applies events until the watch ends.
    async fn follow(&mut self, mut stream: Stream) -> Result<()> {
        self.informer.report(self.partition, Ok(()));
        let following = async {
            loop {
                self.apply_events(&mut stream)?;
                let overdue = |_| Error::new(ErrorKind::Timeout, "the watch outlived its timeout");
                match timeout_at(stream.deadline, stream.response.chunk())
                    .await
                    .map_err(overdue)??
                {
                    Some(chunk) => stream.decoder.push(chunk),
                    None => return Ok(()),
                }
            }
        };
        following.await.map_err(|error| self.fetch().failed("watch", error))
    }

    fn apply_events(&mut self, stream: &mut Stream) -> Result<()> {
        let Stream { response, decoder, ingest, .. } = stream;
        let resume_from = self.resume_from.get_or_insert_default();
        while let Some(event) = decoder.next_event().map_err(unreadable)? {
            match event.event_type {
                EventType::Error => return Err(status_error(response.encoding(), event.object)),
                EventType::Bookmark => {
                    *resume_from = ingest.bookmark(event.object)?.0;
                    self.partition.state.write().store.advance(Version::new(resume_from));
                }
                change => {
                    let deleted = change == EventType::Deleted;
                    let packer = (!deleted).then_some(&mut self.packer);
                    let record =
                        ingest.record_at(event.object, packer, |at| at.clone_into(resume_from))?;
                    if !self.listed_ahead.is_some_and(|listed| record.version <= listed) {
                        self.informer.apply(self.partition, |state| state.observe(record, deleted));
                    } else if deleted {
                        let delta = Delta {
                            old: Some(Arc::new(record)),
                            new: None,
                            origin: Origin::Relist,
                        };
                        self.informer.apply(self.partition, |_| [delta].into());
                    }
                }
            }
        }
        Ok(())
    }

    fn fetch(&self) -> Fetch<'a> {
        self.informer.fetch(&self.partition.scope)
    }
}

/// However the task ends, nobody may go on reading a store that no watch keeps current.
impl Drop for Reflector<'_> {
    fn drop(&mut self) {
        let mut state = self.partition.state.write();
        (state.synced, state.listing, state.watching) = (None, false, false);
        state.problem = Some(Error::new(ErrorKind::Other, "the cache has stopped"));
        state.recoveries = None;
        drop(state);
        self.informer.announce();
    }
}

impl Listing {
    /// Reuses the stored record if nothing changed, so that a relist does not hold everything twice.
    /// The bytes are compared too: a new default in a CRD changes objects but not their versions.
    fn add(&mut self, record: Record, partition: &Partition) {
        if self.sieve.as_ref().is_some_and(|sieve| !sieve.passes(&record)) {
            return drop(self.records.set(&record.key, None));
        }
        let stored = partition.state.read().store.watched(&record.key).cloned();
        let same = stored.filter(|stored| {
            (stored.version, stored.codec.form) == (record.version, record.codec.form)
                && stored.body.bytes() == record.body.bytes()
        });
        let record = same.unwrap_or_else(|| Arc::new(record));
        self.records.set(&record.key.clone(), Some(record));
    }
}

/// Whether the server is there, and only turned the request away.
fn is_refusal(error: &Error) -> bool {
    error.is_too_many_requests() || error.is_forbidden()
}

/// Whether an ordinary list may work where a streaming one gave `error`.
fn may_lack_streaming(error: &Error) -> bool {
    let refused = error.kind() == ErrorKind::Api && !error.is_too_many_requests();
    refused || error.kind() == ErrorKind::Other
}
