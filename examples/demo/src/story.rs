//! What the demo does to a Widget, and what it sees the operator do about it.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use widget::{Widget, WidgetSpec, is_ready};
use windlass::prelude::*;
use windlass_test::eventually;

const NAME: &str = "hello";
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn tell(client: &Client) -> Result<()> {
    println!("\n1. Create a Widget with 2 replicas");
    let widget = client.create(&Widget::new(NAME, WidgetSpec { replicas: 2, image: None })).await?;
    show_when_ready(client, 2).await?;

    println!("\n2. Scale it to 4");
    client.edit(&widget, |widget| widget.spec.replicas = 4).await?;
    let pods = show_when_ready(client, 4).await?;

    let victim = pods.first().context("the Widget has no Pods")?;
    println!("\n3. Lose the Pod {}", victim.name());
    client.delete(victim).await?;
    show_when_ready(client, 4).await?;

    println!("\n4. Delete the Widget");
    client.delete(&widget).await?;
    client.wait_for::<Widget>(NAME, PATIENCE, |widget| widget.is_none()).await?;
    ensure!(client.list_keys::<Pod>(Query::all()).await?.is_empty(), "Pods were left behind");
    println!("   Its finalizer deleted the Pods, and then it went");
    Ok(())
}

async fn show_when_ready(client: &Client, count: usize) -> Result<Vec<Arc<Pod>>> {
    let ready = |pods: &[Arc<Pod>]| pods.iter().filter(|pod| is_ready(pod)).count();
    let pods = eventually(async || client.list::<Pod>(Query::all()).await)
        .satisfies(|pods| pods.as_deref().is_ok_and(|pods| ready(pods) == count))
        .await?;
    pods.iter().for_each(|pod| println!("   Pod {} is ready", pod.name()));

    let available = |widget: &Widget| Some(widget.status.as_ref()?.available_replicas as usize);
    client.wait_for(NAME, PATIENCE, |widget| widget.and_then(available) == Some(count)).await?;
    println!("   The Widget's status says {count} available");
    Ok(pods)
}
