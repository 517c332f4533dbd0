//! Shows the widget operator at work on a throwaway control plane. Your own cluster is not touched.

mod kubelet;
mod story;

use anyhow::Result;
use clap::Parser;
use widget::Widget;
use windlass::{Client, Manager};
use windlass_test::ControlPlane;

/// Shows the widget operator at work on a throwaway control plane.
#[derive(Parser)]
struct Options {
    /// Stay up afterwards, to try it with kubectl
    #[arg(long)]
    keep: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();

    println!("Starting etcd and kube-apiserver on loopback ports");
    let plane = ControlPlane::builder().crd::<Widget>().start().await?;
    let manager =
        Manager::builder("widget").config(plane.config()).status_address("127.0.0.1:0").build()?;
    manager.add(widget::controller())?;
    manager.add(kubelet::controller())?;

    let show = async {
        let told = story::tell(&Client::new(plane.config()).namespaced("default")).await;
        if told.is_ok() && options.keep {
            invite(&plane, &manager);
            tokio::signal::ctrl_c().await?;
        }
        manager.stop();
        told
    };
    tokio::try_join!(async { Ok(manager.run().await?) }, show)?;
    Ok(())
}

fn invite(plane: &ControlPlane, manager: &Manager) {
    println!("\nThe operator keeps running until Ctrl-C. In another terminal:\n");
    println!("  export KUBECONFIG={}", plane.kubeconfig().display());
    println!("  kubectl apply -f examples/widget/sample.yaml");
    println!("  kubectl get widgets,pods");
    println!("\nThere is a kubectl at {}", plane.kubectl().as_std().get_program().display());
    if let Some(address) = manager.status_address() {
        println!("The status page is at http://{address}");
    }
}
