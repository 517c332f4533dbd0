//! Sends the same random requests to both servers and compares the replies, whole objects and field
//! ownership included, and then what watches saw. The real server is the truth.
//!
//! `DIFFERENTIAL_SEEDS=0..500` runs more of it.

mod operations;
mod side;

use std::collections::{BTreeSet, HashMap};
use std::env;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use self::operations::{Generator, Operation, RESOURCES};
use self::side::Side;
use crate::raw::Server;

const OPERATIONS: usize = 150;

#[tokio::test]
async fn both_servers_answer_alike() {
    let seeds = env::var("DIFFERENTIAL_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let runs = stream::iter(first.parse().unwrap()..end.parse().unwrap())
        .map(|seed| tokio::spawn(compare(seed)));
    let runs: Vec<_> = runs.buffered(4).collect().await;
    let statuses: BTreeSet<_> = runs.into_iter().flat_map(Result::unwrap).collect();
    assert!(statuses.is_superset(&[200, 201, 404, 409, 415, 422].into()), "too tame: {statuses:?}");
}

/// Returns the statuses that came up.
async fn compare(seed: u64) -> BTreeSet<u64> {
    let mut real = Side::new(Server::real().await, true).await;
    let mut memory = Side::new(Server::in_memory(&real.server.namespace).await, false).await;
    let mut generator = Generator(fastrand::Rng::with_seed(seed));
    let (mut statuses, mut story) = (BTreeSet::new(), HashMap::<_, String>::new());
    for _ in 0..OPERATIONS {
        let operation = generator.operation();
        let (expected, actual) = (real.perform(&operation).await, memory.perform(&operation).await);
        let story = story.entry(operation.object.clone()).or_default();
        let Operation { method, path, content_type, body, .. } = &operation;
        *story += &format!("{method} {path} {content_type} {body} -> {}\n", expected["status"]);
        assert_alike(&expected, &actual, &format!("seed {seed}:\n{story}"));
        statuses.extend(expected["status"].as_u64());
    }
    for resource in RESOURCES {
        let mut last = generator.object(resource, "last");
        last["metadata"]["labels"] = json!({ "x": "1" });
        if resource == "gadgets" {
            last["spec"] = json!({});
        }
        let (expected, actual) =
            (real.events(resource, &last).await, memory.events(resource, &last).await);
        assert_alike(&expected, &actual, &format!("seed {seed}: the events of {resource}"));
    }
    statuses
}

fn assert_alike(real: &Value, memory: &Value, context: &str) {
    let difference = json_patch::diff(memory, real);
    assert!(
        difference.is_empty(),
        "{context}\nreal: {real}\nin memory: {memory}\nto match: {difference}"
    );
}
