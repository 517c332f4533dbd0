//! What the demo does to a Widget, and what it sees the operator do about it.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use widget::{Widget, WidgetSpec};
use windlass::prelude::*;

const NAME: &str = "hello";
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn tell(client: &Client) -> Result<()> {
    println!("\n1. Create a Widget with 2 replicas");
    let widget = client.create(&Widget::new(NAME, WidgetSpec { replicas: 2, image: None })).await?;
    show_when_available(client, 2).await?;

    println!("\n2. Scale it to 4");
    client.edit(&widget, |widget| widget.spec.replicas = 4).await?;
    let pods = show_when_available(client, 4).await?;

    let victim = pods.first().context("the Widget has no Pods")?;
    println!("\n3. Lose the Pod {}", victim.name());
    client.delete(victim).await?;
    wait_for(client, |widget| widget.is_some_and(|widget| available(widget) < 4)).await?;
    show_when_available(client, 4).await?;

    println!("\n4. Delete the Widget");
    client.delete(&widget).await?;
    wait_for(client, |widget| widget.is_none()).await?;
    ensure!(client.list_keys::<Pod>(Query::all()).await?.is_empty(), "Pods were left behind");
    println!("   its finalizer deleted the Pods, and then it went");
    Ok(())
}

async fn show_when_available(client: &Client, count: u32) -> Result<Vec<Arc<Pod>>> {
    wait_for(client, |widget| widget.is_some_and(|widget| available(widget) == count)).await?;
    let pods = client.list::<Pod>(Query::all()).await?;
    for pod in &pods {
        println!(
            "   Pod {}  {}",
            pod.name(),
            if widget::is_ready(pod) { "ready" } else { "starting" }
        );
    }
    println!("   Widget {NAME}: {count} available");
    Ok(pods)
}

async fn wait_for(client: &Client, state: impl Fn(Option<&Widget>) -> bool + Send) -> Result<()> {
    client.wait_for::<Widget>(NAME, PATIENCE, state).await?;
    Ok(())
}

fn available(widget: &Widget) -> u32 {
    widget.status.as_ref().map_or(0, |status| status.available_replicas)
}
