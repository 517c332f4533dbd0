//! Who we are to the server, whom we trust, and how both change while running.

use futures::future::join_all;
use serde_json::{Value, json};

use super::mock::{Authority, Event, Mock, acceptor};
use super::*;
use crate::ErrorKind;

/// Echoes the `Authorization` header, and refuses a token that starts with "old".
async fn checking_tokens(protocol: &str) -> Mock {
    Mock::start(protocol, |request| {
        let header =
            request.headers().get("authorization").map_or("none", |value| value.to_str().unwrap());
        reply(if header.starts_with("Bearer old") { 401 } else { 200 }, &[], header.to_owned())
    })
    .await
}

/// A plugin that notes each run in `runs`, and prints the file `answer`.
fn plugin(mock: &Mock) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", r#"cd "$FOLDER" && echo "$KUBERNETES_EXEC_INFO" >> runs && cat answer"#],
        "env": [{"name": "FOLDER", "value": mock.path("")}],
        "interactiveMode": "Never",
        "provideClusterInfo": true,
    }})
}

fn runs(mock: &Mock) -> Vec<Value> {
    let runs = std::fs::read_to_string(mock.path("runs")).unwrap();
    runs.lines().map(|run| serde_json::from_str(run).unwrap()).collect()
}

#[tokio::test]
async fn each_kind_of_user_gets_its_header() {
    let mock = checking_tokens("h2").await;
    mock.write("token", "filed\r\n");
    for (user, header) in [
        (json!(null), "none"),
        (json!({"token": "inline"}), "Bearer inline"),
        (json!({"token": "", "tokenFile": "token"}), "Bearer filed"),
        (json!({"token": "inline", "tokenFile": "token"}), "Bearer filed"),
        (json!({"token": "inline", "tokenFile": "missing"}), "Bearer inline"),
        (json!({"token": "inline", "exec": {"command": "false"}}), "Bearer inline"),
        (json!({"username": "a", "password": "b"}), "Basic YTpi"),
        (json!({"auth-provider": {"name": "oidc", "config": {"id-token": "id"}}}), "Bearer id"),
    ] {
        assert_eq!(mock.transport_as(user).text(get("/")).await, header);
    }
}

#[tokio::test]
async fn a_kubeconfig_sends_no_token_in_the_clear() {
    let mock = checking_tokens("plain").await;
    assert_eq!(mock.transport_as(json!({"token": "hush"})).text(get("/")).await, "none");
}

#[tokio::test]
async fn a_kube_config_is_used_as_given() {
    let mock =
        Mock::start("h2", |request| reply(200, &[], format!("{:?}", request.headers()))).await;
    let mut config = kube::Config::new(mock.url.parse().unwrap());
    config.root_cert_file = Some(mock.path("ca.crt"));
    config.default_namespace = "shop".into();
    config.auth_info.token = Some("hush".into());
    config.auth_info.impersonate_groups = Some(vec!["a".into(), "b".into()]);
    config.auth_info.impersonate_user_extra =
        Some([("x.io/scope".into(), vec!["c".into()])].into());
    config.headers.push(("x-own".parse().unwrap(), "d".parse().unwrap()));
    let config = Config::from(config);
    assert!(!format!("{config:?}").contains("hush"));

    let transport = connect(config);
    assert_eq!(transport.default_namespace().await.unwrap(), "shop");
    let headers = transport.text(get("/")).await;
    for header in [
        "authorization",
        r#"group": "a""#,
        r#"group": "b""#,
        "extra-x.io%2fscope",
        "x-own",
        "test/windlass-",
    ] {
        assert!(headers.contains(header), "{header} is not in {headers}");
    }
}

#[tokio::test]
async fn a_401_rereads_the_token_file_even_if_the_kubeconfig_is_gone() {
    let mock = checking_tokens("h2").await;
    mock.write("token", "old");
    let transport = mock.transport_as(json!({"tokenFile": "token"}));
    assert!(transport.failure(post("/")).await.is_unauthorized());
    mock.write("token", "new");
    std::fs::remove_file(mock.path("kubeconfig")).unwrap();
    assert_eq!(transport.text(post("/")).await, "Bearer new");
    assert_eq!(mock.connections(), 1);
}

#[tokio::test]
async fn settings_are_reread_every_minute_and_survive_a_bad_reading() {
    let mock = checking_tokens("h2").await;
    let transport = mock.transport_as(json!({"token": "first"}));
    assert_eq!(transport.text(get("/")).await, "Bearer first");
    let a_minute_later = async || {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(61)).await;
        tokio::time::resume();
        transport.text(get("/")).await;
        let crate::transport::Route::Network(credentials) = &transport.shared.route else {
            panic!()
        };
        credentials.settle().await;
        transport.text(get("/")).await
    };

    let _ = mock.kubeconfig(json!({}), json!({"token": "second"}));
    assert_eq!(a_minute_later().await, "Bearer second");
    mock.write("kubeconfig", "{ half written");
    assert_eq!(a_minute_later().await, "Bearer second");
    let _ =
        mock.kubeconfig(json!({"server": "https://127.0.0.1:1"}), json!({"token": "for another"}));
    assert_eq!(a_minute_later().await, "Bearer second");
}

#[tokio::test]
async fn a_plugin_runs_once_for_all_and_again_after_a_401() {
    let mock = checking_tokens("h2").await;
    mock.write("answer", "kind: ExecCredential\nstatus:\n  token: old\n");
    let transport = mock.transport_as(plugin(&mock));
    transport.default_namespace().await.unwrap();
    mock.write(
        "answer",
        r#"{"status": {"token": "new", "expirationTimestamp": "2999-01-01T00:00:00Z"}}"#,
    );

    assert_eq!(join_all((0..8).map(|_| transport.text(post("/")))).await, ["Bearer new"; 8]);
    assert_eq!(transport.isolated().text(get("/")).await, "Bearer new");
    let runs = runs(&mock);
    assert_eq!(runs.len(), 2);
    assert_eq!(runs[0]["spec"]["cluster"]["server"], mock.url);
    assert_eq!(runs[0]["spec"]["interactive"], false);
}

#[tokio::test]
async fn a_plugins_certificate_is_renewed_when_it_expires() {
    let mock = Mock::start("h2", http2::numbering).await;
    *mock.acceptor.lock() =
        Some(acceptor(&mock.authority.issue("127.0.0.1"), "h2", Some(&mock.authority)));
    let answer = |seconds| {
        let pair = mock.authority.issue("me");
        let expires = k8s_openapi::jiff::Timestamp::now() + Duration::from_secs(seconds);
        let status = json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key, "expirationTimestamp": expires.to_string()});
        mock.write("answer", &json!({"status": status}).to_string());
    };
    answer(5);
    let transport = mock.transport_as(plugin(&mock));
    assert_eq!(transport.text(get("/")).await, "1");
    answer(3600);
    within_reason(async {
        while transport.text(get("/")).await == "1" {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
    assert_eq!(runs(&mock).len(), 2);
}

#[tokio::test]
async fn a_rotated_authority_and_client_certificate_are_found_at_the_next_handshake() {
    let mock = Mock::start("h2", |_| ok()).await;
    let install = |servers: &Authority, clients: &Authority| {
        *mock.acceptor.lock() = Some(acceptor(&servers.issue("127.0.0.1"), "h2", Some(clients)));
        let me = clients.issue("me");
        mock.write("ca.crt", &servers.own().certificate);
        mock.write("me.crt", &me.certificate);
        mock.write("me.key", &me.key);
    };
    let transport =
        mock.transport_as(json!({"client-certificate": "me.crt", "client-key": "me.key"}));
    let next = Authority::new();
    for (servers, clients) in
        [(&mock.authority, &mock.authority), (&next, &mock.authority), (&next, &next)]
    {
        install(servers, clients);
        mock.cause(Event::Cut).await;
        assert_eq!(transport.text(get("/")).await, "ok");
    }
}

#[tokio::test]
async fn the_servers_certificate_is_checked() {
    let mock = Mock::start("h2", |_| ok()).await;
    let reaches =
        async |cluster| connect(mock.kubeconfig(cluster, json!({}))).send(get("/")).await.is_ok();
    let present = |pair| *mock.acceptor.lock() = Some(acceptor(&pair, "h2", None));

    present(mock.authority.issue("api.test"));
    assert!(!reaches(json!({})).await);
    assert!(reaches(json!({"tls-server-name": "api.test"})).await);

    present(mock.authority.own());
    assert!(!reaches(json!({})).await);
    assert!(reaches(json!({"tls-server-name": "self.test"})).await);

    present(Authority::new().issue("127.0.0.1"));
    let message = mock.transport().failure(get("/")).await.to_string();
    assert!(message.starts_with("kubeconfig ") && message.ends_with("UnknownIssuer"), "{message}");

    present(Authority::new().own());
    assert!(!reaches(json!({"tls-server-name": "self.test"})).await);
    assert!(
        reaches(json!({"certificate-authority": null, "insecure-skip-tls-verify": true})).await
    );
}

#[tokio::test]
async fn unusable_credentials_name_the_file_and_the_cause_but_no_secret() {
    let mock = checking_tokens("h2").await;
    mock.write("empty", "\n");
    mock.write("hush", "hush");
    mock.write("me.crt", &mock.authority.issue("me").certificate);
    mock.write("other.key", &mock.authority.issue("other").key);
    let exec = |script: &str| json!({"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}});
    for (user, cause) in [
        (json!({"token": "hu\nsh"}), "authorization header holds a control character"),
        (json!({"tokenFile": "missing"}), "missing: No such file"),
        (json!({"tokenFile": "empty"}), "is empty"),
        (json!({"client-certificate": "me.crt"}), "no client key"),
        (
            json!({"client-certificate": "me.crt", "client-key": "hush"}),
            "not an unencrypted PEM private key",
        ),
        (json!({"client-certificate": "me.crt", "client-key": "other.key"}), "does not belong"),
        (
            json!({"client-certificate": "me.crt", "client-key-data": "hush!"}),
            "client-key-data is not base64",
        ),
        (
            json!({"auth-provider": {"name": "gcp", "config": null}}),
            r#"auth-provider "gcp" is not supported"#,
        ),
        (
            json!({"exec": {"apiVersion": "v1", "command": "./login", "installHint": "Get it."}}),
            "login: not found: Get it.",
        ),
        (exec("echo hush; exit 3"), "exec plugin sh: failed: exit status: 3"),
        (exec("echo hush"), "not an ExecCredential"),
        (exec("echo 'status: {token: [hush]}'"), "not an ExecCredential"),
        (exec("true"), "neither a token nor"),
        (exec("exec yes hush 2>/dev/null"), "over 1 MiB"),
    ] {
        let error = mock.transport_as(user).failure(get("/")).await;
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(message.contains(mock.path("kubeconfig").to_str().unwrap()), "{message}");
        assert!(message.contains(cause) && !message.contains("hush"), "{message}");
    }
}
