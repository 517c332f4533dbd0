//! Runs the website operator.

use windlass::Manager;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::from_args("website")?;
    manager.add(website::controller())?;
    manager.run().await
}
