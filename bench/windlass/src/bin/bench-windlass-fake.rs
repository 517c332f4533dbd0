//! The program `fake`: uses the in-memory API server, as a test would.

use anyhow::{Context, Result, bail};
use bench_common::{APP_LABEL, MAPS_PER_LABEL, Report, serve};
use k8s_openapi::api::core::v1::ConfigMap;
use windlass::prelude::*;
use windlass_test::MemoryServer;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let server = MemoryServer::new();
    let client = server.client().namespaced("default");
    serve(async |verb, count| {
        let mut report = Report { count, ..Report::default() };
        for index in 0..count as usize {
            report.checksum += call(&client, verb, index).await? as u64;
        }
        Ok(report)
    })
    .await
}

/// Gives the number of objects that came back.
async fn call(client: &Client, verb: &str, index: usize) -> Result<usize> {
    let name = format!("object-{index}");
    let get = async || client.get::<ConfigMap>(&name).await?.context("it is missing");
    let data = |value: &str| Some([("key".into(), value.into())].into());
    match verb {
        "create" => {
            let mut map = ConfigMap { data: data("old"), ..ConfigMap::default() };
            map.metadata.name = Some(name.clone());
            map.set_label(APP_LABEL, (index / MAPS_PER_LABEL).to_string());
            client.create(&map).await?
        }
        "get" => get().await?,
        "update" => {
            let map = ConfigMap { data: data("new"), ..Arc::unwrap_or_clone(get().await?) };
            client.replace(&map).await?
        }
        "list-label" => {
            let query = Query::all().label(APP_LABEL, &index.to_string());
            return Ok(client.list::<ConfigMap>(query).await?.len());
        }
        _ => bail!("unknown command {verb}"),
    };
    Ok(1)
}
