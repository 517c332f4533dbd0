//! The controller against the in-memory API server. `tests/cluster.rs` runs it against a real one.

use windlass_test::{Convergence, MemoryServer};

use super::*;

fn server_with_site() -> (MemoryServer, Website) {
    let server = MemoryServer::new().crd::<Website>();
    let spec = WebsiteSpec { html: "Hello".into(), replicas: 1, port: Some(80) };
    let site = server.add(Website::new("home", spec));
    (server, site)
}

#[tokio::test(start_paused = true)]
async fn the_service_goes_with_the_port() -> windlass::Result<()> {
    let (server, site) = server_with_site();
    let operator = server.run(controller());
    operator.idle().await;
    assert_eq!(server.list::<Service>().len(), 1);

    server.client().edit(&site, |site| site.spec.port = None).await?;
    operator.idle().await;

    assert_eq!(server.list::<Service>(), []);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_page_that_someone_changed_is_put_back() -> windlass::Result<()> {
    let (server, _) = server_with_site();
    let operator = server.run(controller());
    operator.idle().await;

    let page = server.list::<ConfigMap>().remove(0);
    server.client().edit(&page, |page| page.data = None).await?;
    operator.idle().await;

    assert_eq!(server.list::<ConfigMap>()[0].data, page.data);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn it_converges_wherever_it_is_interrupted() -> windlass_test::Result<()> {
    let (server, _) = server_with_site();
    let end = Convergence::of(controller).check(&server).await?;
    assert_eq!(end.list::<Deployment>().len(), 1);
    Ok(())
}
