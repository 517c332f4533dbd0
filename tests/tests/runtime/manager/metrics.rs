//! `/metrics`, open and secured.

use k8s_openapi::api::authentication::v1::TokenReview;
use windlass::Manager;
use windlass_behaviour::{ANY_PORT, Stage, get, may_get_metrics, sample, send, start, token_of};
use windlass_test::Requests;

#[tokio::test]
async fn the_page_holds_the_users_metrics_and_the_processs_but_no_other_managers() {
    let stage = Stage::new().await;
    let manager = stage.manager().metrics_address(ANY_PORT).metrics_secure(false).build().unwrap();
    let neighbour = stage.manager().build().unwrap();
    manager.metrics().counter("backups_total", "Backups", &[("tier", "gold")]).add(3);
    neighbour.metrics().counter("restores_total", "Restores", &[]).inc();
    let _run = start(&manager);

    let (_, page) = get(manager.metrics_address(), "/metrics").await;
    assert_eq!(sample(&page, r#"backups_total{tier="gold"}"#), Some(3.0));
    assert_eq!(sample(&page, "restores_total"), None);
    if cfg!(target_os = "linux") {
        let now = k8s_openapi::jiff::Timestamp::now().as_second() as f64;
        let age = now - sample(&page, "process_start_time_seconds").unwrap();
        assert!((-2.0..3600.0).contains(&age), "{age}");
        assert!(sample(&page, "process_resident_memory_bytes").unwrap() > 1e6);
        assert!(sample(&page, "process_cpu_seconds_total").unwrap() > 0.0);
        assert!(sample(&page, "process_max_fds") > sample(&page, "process_open_fds"));
    }
}

#[tokio::test]
async fn a_certificate_that_is_missing_is_named() {
    let builder = Stage::new().await.manager().metrics_address(ANY_PORT);
    let error = builder.metrics_cert_files("/no/own.crt", "/no/own.key").build().unwrap_err();
    assert!(error.to_string().contains("/no/own.crt"), "{error}");
}

async fn scrape(manager: &Manager, token: Option<&str>) -> (u16, String) {
    fetch(manager, "/metrics", token).await
}

async fn fetch(manager: &Manager, path: &str, token: Option<&str>) -> (u16, String) {
    let url = format!("https://{}", manager.metrics_address().unwrap());
    let mut server = kube::Config::new(url.parse().unwrap());
    server.accept_invalid_certs = true;
    let mut request = http::Request::get(path);
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    send(server, request).await.unwrap()
}

#[tokio::test]
async fn by_default_only_authorized_callers_are_answered() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let builder = stage.manager().config(proxy.config());
    let manager = builder.metrics_address(ANY_PORT).build().unwrap();
    let _run = start(&manager);
    let reader = stage.plane.service_account(&stage.namespace, "prometheus").await;
    let stranger = stage.plane.service_account(&stage.namespace, "stranger").await;
    stage.plane.grant(&reader, [may_get_metrics()]).await;
    let (reader, stranger) = (token_of(&reader).await, token_of(&stranger).await);

    assert_eq!(scrape(&manager, None).await.0, 401);
    assert_eq!(scrape(&manager, Some("made-up")).await.0, 401);
    assert_eq!(scrape(&manager, Some(&stranger)).await.0, 403);
    let outage = proxy.on(Requests::create::<TokenReview>()).fail(403);
    assert_eq!(scrape(&manager, Some(&reader)).await, (500, "cannot check the token\n".to_owned()));
    drop(outage);

    proxy.take_log();
    for _ in 0..3 {
        let (status, page) = scrape(&manager, Some(&reader)).await;
        assert!(status == 200 && page.contains("rest_client_requests_total"), "{page}");
    }
    assert_eq!(
        proxy.log().count(Requests::create::<TokenReview>()),
        1,
        "the verdict is remembered"
    );
}

#[tokio::test]
async fn a_page_of_the_users_own_needs_a_right_of_its_own() {
    let stage = Stage::new().await;
    let manager = stage.manager().metrics_address(ANY_PORT).build().unwrap();
    let echo = async |request: http::Request<()>| http::Response::new(request.uri().to_string());
    manager.add_metrics_handler("/debug/echo", echo).unwrap();
    manager.add_metrics_handler("/metrics", echo).unwrap_err();
    let _run = start(&manager);
    let account = stage.plane.service_account(&stage.namespace, "debugger").await;
    let mut may_get_echo = may_get_metrics();
    may_get_echo.non_resource_urls = Some(vec!["/debug/echo".to_owned()]);
    stage.plane.grant(&account, [may_get_echo]).await;
    let token = token_of(&account).await;

    assert_eq!(fetch(&manager, "/debug/echo", None).await.0, 401);
    let echoed = fetch(&manager, "/debug/echo?a=b", Some(&token)).await;
    assert_eq!(echoed, (200, "/debug/echo?a=b".to_owned()));
    assert_eq!(scrape(&manager, Some(&token)).await.0, 403);
}
