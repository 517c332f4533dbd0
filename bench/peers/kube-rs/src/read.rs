//! Times reads of the cached Pods. The store has no index and never copies, so nothing to tune.

use anyhow::{Context, Result, bail};
use bench_common::{APP_LABEL, Measured, Report, Survey, count_parts, serve};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube::core::{Expression, Selector};
use kube::runtime::reflector::ObjectRef;

use crate::reflect;

pub(crate) async fn run(client: Client) -> Result<()> {
    let (store, changes) = reflect::<Pod>(client);
    tokio::spawn(changes.for_each(async |_| ()));
    store.wait_until_ready().await?;

    let Survey { apps, hot } = Survey::of(&store.state());
    let hot: Vec<_> =
        hot.iter().map(|(namespace, name)| ObjectRef::new(name).within(namespace)).collect();
    let get_hot = async |turn| Ok(store.get(&hot[turn % hot.len()]).context("no Pod")?.parts());
    let list_label = async |turn: usize| {
        let app = apps[turn % apps.len()].clone();
        let selector = Selector::from(Expression::Equal(APP_LABEL.into(), app));
        Ok(count_parts(&store.state_filter_selector(&selector)))
    };
    serve(async |verb, turns| match verb {
        "get-hot" => Report::time(turns, &get_hot).await,
        "list-label" => Report::time(turns, &list_label).await,
        "scan" => Report::time(turns, async |_| Ok(count_parts(&store.state()))).await,
        _ => bail!("unknown command {verb}"),
    })
    .await
}
