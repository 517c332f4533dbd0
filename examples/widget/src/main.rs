//! Runs the widget operator.

use windlass::prelude::*;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::builder("widget").cache(widget::cache()).build_from_args()?;
    manager.add(Crd::of::<widget::Widget>())?;
    manager.add(widget::controller())?;
    manager.run().await
}
