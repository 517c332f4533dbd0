//! A metrics scrape and the status page, while many keys wait for another try.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::arena::Arena;
use crate::contestant::{Contestant, Work};
use crate::results::{Measure, Samples};

const FETCHES: u32 = 50;

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let keys = 5 * arena.options.size;
    let mut samples = Samples::default();
    for who in arena.turns().filter(|&contestant| contestant != Contestant::KubeRs) {
        let [metrics, status] = free_addresses()?;
        let mut process = arena.launch(who, "pages", &format!("{metrics},{status}"))?;
        process.demand("fail", keys, Work { count: keys, checksum: 0 }).await?;
        process.settle().await?;

        let pages = [
            ("scrape", metrics, "/metrics", format!("\"}} {keys}")),
            ("status", status, "/status.json", format!("\"failing\":{keys}")),
        ];
        let served = if who == Contestant::Windlass { &pages[..] } else { &pages[..1] };
        for (name, address, path, proof) in served {
            let stopwatch = process.stopwatch()?;
            for _ in 0..FETCHES {
                ensure!(
                    fetch(*address, path).await?.contains(proof),
                    "{who}: no {proof} in {path}"
                );
            }
            let micros = stopwatch.settled_seconds().await? * 1e6 / f64::from(FETCHES);
            samples.record_case(who, Measure::CPU_MICROS, name, micros);
        }
    }
    Ok(samples)
}

fn free_addresses() -> Result<[SocketAddr; 2]> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok([first.local_addr()?, second.local_addr()?])
}

async fn fetch(address: SocketAddr, path: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply)
}
