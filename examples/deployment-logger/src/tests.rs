use tempfile::NamedTempFile;
use windlass_test::MemoryServer;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_deployment_is_logged_as_it_comes_and_goes() -> anyhow::Result<()> {
    let output = NamedTempFile::new()?;
    let subscriber = tracing_subscriber::fmt().with_writer(output.reopen()?).finish();
    let _logging = tracing::subscriber::set_default(subscriber);
    let server = MemoryServer::new();
    server.load("sample.yaml")?;

    let operator = server.run(Controller::for_kind::<Deployment>().reconciler(log));
    operator.idle().await;
    server.client().delete(&server.list::<Deployment>()[0]).await?;
    operator.idle().await;

    let logged = std::fs::read_to_string(output)?;
    assert!(logged.contains("default/web has 0 ready replicas"), "{logged}");
    assert!(logged.contains("default/web was deleted"), "{logged}");
    Ok(())
}
