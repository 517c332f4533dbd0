//! Times reads of the cached Pods. The mode `tuned` keeps them decoded, and `once` treats every
//! scan as if it were the first.

use anyhow::{Context, Result, bail};
use bench_common::{APP_LABEL, Measured, Report, Survey, count_parts, serve};
use k8s_openapi::api::core::v1::Pod;
use windlass::{CacheConfig, CacheOptions, Manager, Query};

pub(crate) fn cache(mode: &str) -> CacheConfig {
    CacheConfig::new().kind::<Pod>(match mode {
        "tuned" => CacheOptions::new().keep_decoded(true),
        "once" => CacheOptions::new().keep_decoded(false),
        _ => CacheOptions::new(),
    })
}

pub(crate) async fn run(manager: &Manager) -> Result<()> {
    manager.cache().wait_for_sync().await;
    let client = manager.client();
    let Survey { apps, hot } = Survey::of(&client.list(Query::all()).await?);

    let get_hot = async |turn: usize| {
        Ok(client.get::<Pod>(&hot[turn % hot.len()]).await?.context("no Pod")?.parts())
    };
    let list = async |query| Ok(count_parts(&client.list(query).await?));
    let list_label =
        async |turn: usize| list(Query::all().label(APP_LABEL, &apps[turn % apps.len()])).await;
    serve(async |verb, turns| match verb {
        "get-hot" => Report::time(turns, &get_hot).await,
        "list-label" => Report::time(turns, &list_label).await,
        "scan" => Report::time(turns, async |_| list(Query::all()).await).await,
        _ => bail!("unknown command {verb}"),
    })
    .await
}
