//! Streams changes.

use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::{Instant, timeout_at};

use super::list::{Selection, expired};
use super::{Call, metadata_only};
use crate::intercept::{Body, InTransit};
use crate::memory::object::Object;
use crate::memory::store::{Change, Store};
use crate::status::Status;

/// The least that the real server picks when a watch sets no timeout.
const DEFAULT_TIMEOUT_SECONDS: u32 = 30 * 60;

pub(crate) struct Watcher {
    selection: Selection,
    wants_metadata: bool,
    /// Changes up to this revision are not its concern, even if they are still to come.
    after: u64,
    events: UnboundedSender<(Bytes, InTransit)>,
}

impl Watcher {
    pub(crate) fn resource(&self) -> &str {
        &self.selection.resource
    }

    /// Reports `change` if it concerns this watch. Says whether the watch goes on.
    pub(crate) fn notify(&self, change: &Change) -> bool {
        let concerns = change.revision > self.after && self.selection.covers(&change.key);
        let reported = if concerns { self.report(change) } else { Ok(()) };
        reported.inspect_err(|status| self.fail(status)).is_ok() && !self.events.is_closed()
    }

    fn report(&self, change: &Change) -> Result<(), Status> {
        let pick =
            |side: Option<&Value>| side.map_or(Ok(None), |object| self.selection.pick(object));
        match (pick(change.before.as_deref())?, pick(change.after.as_deref())?) {
            (None, Some(after)) => self.send("ADDED", after),
            (Some(_), Some(after)) => self.send("MODIFIED", after),
            // Also for an object that has only left the selection: its old content, at the new version.
            (Some(mut before), None) => {
                before.set_meta("resourceVersion", change.revision.to_string());
                self.send("DELETED", before);
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn fail(&self, status: &Status) {
        self.send("ERROR", status.to_json());
    }

    fn send(&self, event_type: &str, object: Value) {
        let object = if self.wants_metadata { metadata_only(object) } else { object };
        let line = format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n");
        let _ = self.events.send((line.into(), self.selection.call.request.in_transit().clone()));
    }
}

impl Store {
    pub(super) fn watch(&mut self, call: Call, wants_metadata: bool) -> Result<Body, Status> {
        let (target, from) =
            (call.target(), call.requested_version()?.filter(|version| *version > 0));
        let is_streaming_list = target.parameter("sendInitialEvents").is_some();
        if is_streaming_list != (target.parameter("resourceVersionMatch") == Some("NotOlderThan")) {
            return Err(Status::new(
                422,
                "sendInitialEvents and resourceVersionMatch=NotOlderThan go together",
            ));
        }
        let seconds = target.parameter("timeoutSeconds").and_then(|seconds| seconds.parse().ok());
        let seconds = seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let end = Instant::now() + Duration::from_secs(seconds.into());

        let (events, queue) = mpsc::unbounded_channel();
        let sends_state =
            if is_streaming_list { target.flag("sendInitialEvents") } else { from.is_none() };
        let after = from.filter(|_| !sends_state).unwrap_or(self.revision);
        let watcher = Watcher { selection: Selection::of(&call)?, wants_metadata, after, events };
        let caught_up =
            if sends_state { self.send_state(&watcher, from) } else { self.replay(&watcher) };
        match caught_up {
            Ok(()) => self.watchers.push(watcher),
            Err(status) => watcher.fail(&status),
        }
        let frames = stream::unfold((queue, None), move |(mut queue, previous)| async move {
            drop(previous);
            let (event, in_transit) = timeout_at(end, queue.recv()).await.ok()??;
            Some((Ok(Frame::data(event)), (queue, Some(in_transit))))
        });
        Ok(StreamBody::new(frames).boxed_unsync())
    }

    fn send_state(&self, watcher: &Watcher, not_older_than: Option<u64>) -> Result<(), Status> {
        self.refuse_future(not_older_than)?;
        let (selection, call) = (&watcher.selection, &watcher.selection.call);
        for (_, stored) in self.range(&selection.resource, &call.target().namespace) {
            selection.pick(stored)?.into_iter().for_each(|object| watcher.send("ADDED", object));
        }
        if call.target().flag("allowWatchBookmarks") {
            let metadata = json!({
                "resourceVersion": self.revision.to_string(),
                "annotations": { "k8s.io/initial-events-end": "true" },
            });
            watcher.send("BOOKMARK", json!({ "kind": call.kind.kind, "apiVersion": call.kind.api_version, "metadata": metadata }));
        }
        Ok(())
    }

    fn replay(&self, watcher: &Watcher) -> Result<(), Status> {
        let changes = self.changes_since(watcher.after).ok_or_else(|| expired(watcher.after))?;
        changes.filter(|it| watcher.selection.covers(&it.key)).try_for_each(|it| watcher.report(it))
    }
}
