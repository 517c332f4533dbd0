//! Runs the widget operator.

use windlass::prelude::*;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::from_args("widget")?;
    manager.add(Crd::of::<widget::Widget>())?;
    manager.add(widget::controller())?;
    manager.run().await
}
