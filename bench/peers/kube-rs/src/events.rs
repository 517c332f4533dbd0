//! Records events.

use anyhow::Result;
use bench_common::{Report, WORKERS, serve, subject};
use futures::stream::{self, StreamExt, TryStreamExt};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Client, Resource};

pub(crate) async fn run(client: Client, reason: &str) -> Result<()> {
    let recorder = Recorder::new(client, "bench".into());
    let event = Event {
        type_: EventType::Normal,
        reason: reason.into(),
        note: Some("it happened".into()),
        action: reason.into(),
        secondary: None,
    };
    let publish = async |index| recorder.publish(&event, &subject(index).object_ref(&())).await;
    serve(async |_, count| {
        stream::iter(0..count)
            .map(Ok)
            .try_for_each_concurrent(usize::from(WORKERS), &publish)
            .await?;
        Ok(Report { count, ..Report::default() })
    })
    .await
}
