//! Runs the website operator.

use windlass::prelude::*;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::from_args("website")?;
    manager.add(Crd::of::<website::Website>())?;
    manager.add(website::controller())?;
    manager.run().await
}
