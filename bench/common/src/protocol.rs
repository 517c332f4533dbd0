//! How the driver talks to a contestant.
//!
//! A contestant is started as `BINARY PROGRAM ARGUMENT`, with `KUBECONFIG` set. It answers each
//! line `VERB NUMBER` on standard input with one [`Report`], a line of JSON, and exits when its
//! input ends. The driver reads its CPU time and memory from outside.
//!
//! | Program | Commands | Count and checksum |
//! |---|---|---|
//! | `watch KIND` | `reach N` waits for the Nth reconcile | reconciles; their objects' fingerprints |
//! | `converge -` | `reach N` waits for the Nth finished Parent | Parents; their children |
//! | `read MODE` | `get-hot N`, `list-label N` and `scan N` time N reads | reads; containers seen |
//! | `queue KEYS` | `rounds N` triggers each key N times | reconciles; the length of their names |
//! | `view VIEW` | `reach N`, as for `watch pods` | reconciles; what the view shows of the fingerprints |
//! | `kinds COUNT`, `namespaces COUNT` | `reach N`, likewise | reconciles; their objects' resource versions |
//! | `children -` | `reach N` waits for the Nth finished generation of a Parent | generations; their children |
//! | `verbs KIND:FILE` | `VERB N` applies the verb to each object of the file, writing N | objects; the replicas that a read saw |
//! | `events REASON` | `record N` records N events | events |
//! | `pages METRICS,STATUS` | `fail N` leaves N keys waiting; the driver fetches from the two addresses | reconciles |
//! | `fake -` | `VERB N` calls an in-memory server N times | calls; the objects that came back |
//! | `conversion PORT:FOLDER` | none: the driver calls it on loopback, and checks its objects | |
//! | `webhook PORT:FOLDER` | none: the driver calls it on loopback, and checks its patches | |

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

/// A contestant's proof of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Pieces of work done.
    pub count: u64,
    /// A sum over what the work saw, which the driver can predict.
    pub checksum: u64,
    /// How long it took, for work too short to time from outside.
    pub nanos: u64,
}

/// Answers the driver's commands until it closes standard input.
pub async fn serve(mut answer: impl AsyncFnMut(&str, u64) -> Result<Report>) -> Result<()> {
    // A read of tokio's stdin cannot be cancelled, and would keep a failed contestant alive.
    let (sender, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.send(line)));

    while let Some(line) = lines.recv().await.transpose()? {
        let (verb, number) = line.split_once(' ').context("expected a verb and a number")?;
        println!("{}", serde_json::to_string(&answer(verb, number.parse()?).await?)?);
    }
    Ok(())
}
