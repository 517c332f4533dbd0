//! Runs the widget operator.

use windlass::Manager;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::from_args("widget")?;
    manager.add(widget::controller())?;
    manager.run().await
}
