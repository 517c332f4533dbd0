//! Each kubeconfig here must make Windlass the same user that it makes kubectl.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use windlass::{Client, Config};
use windlass_behaviour::token_of;
use windlass_test::ControlPlane;

use super::{settings_of, whoami};

/// A folder with the admin's `ca.crt`, `me.crt` and `me.key`, and a service account's `token`.
struct Desk {
    plane: &'static ControlPlane,
    folder: TempDir,
    server: String,
    token: String,
}

impl Desk {
    async fn new() -> Result<Self> {
        let plane = ControlPlane::shared().await;
        let settings = settings_of(plane.admin()).await;
        let (cluster, user) = (&settings["clusters"][0]["cluster"], &settings["users"][0]["user"]);
        let desk = Self {
            plane,
            folder: TempDir::new()?,
            server: cluster["server"].as_str().unwrap().to_owned(),
            token: token_of(&plane.service_account(&plane.namespace().await, "robot").await).await,
        };
        let decode = |data: &Value| BASE64_STANDARD.decode(data.as_str().unwrap());
        desk.write("ca.crt", decode(&cluster["certificate-authority-data"])?);
        desk.write("me.crt", decode(&user["client-certificate-data"])?);
        desk.write("me.key", decode(&user["client-key-data"])?);
        desk.write("token", format!("{}\r\n", desk.token));
        Ok(desk)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn yaml(&self, user: &str) -> String {
        let server = &self.server;
        format!(
            "apiVersion: v1
kind: Config
current-context: work
contexts:
- name: work
  context:
    cluster: work
    user: me
clusters:
- name: work
  cluster:
    server: {server}
    certificate-authority: ca.crt
users:
- name: me
  user: {user}
"
        )
    }

    async fn agree(&self, case: &str, kubeconfig: impl AsRef<[u8]>) {
        self.write("kubeconfig", kubeconfig);
        let path = self.folder.path().join("kubeconfig");
        let mut kubectl = self.plane.kubectl();
        kubectl.env("KUBECONFIG", &path).args(["auth", "whoami", "-o", "json"]);
        let output = kubectl.output().await.unwrap();
        assert!(output.status.success(), "{case}: {}", String::from_utf8_lossy(&output.stderr));
        let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();

        let ours = whoami(&Client::new(Config::from_kubeconfig(path))).await;
        let ours = ours.unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(json!(ours), theirs["status"]["userInfo"], "{case}");
    }
}

const CERTIFICATE: &str = "{client-certificate: me.crt, client-key: ./me.key}";

#[tokio::test]
async fn files_as_people_save_them() -> Result<()> {
    let desk = Desk::new().await?;
    let clean = desk.yaml(CERTIFICATE);
    let with = |setting: &str| clean.replace("    server:", &format!("    {setting}\n    server:"));
    let json = serde_json::to_string_pretty(&serde_saphyr::from_str::<Value>(&clean)?)?;
    let authority = BASE64_STANDARD.encode(desk.read("ca.crt"));
    let (start, end) = authority.split_at(64);
    let wrapped = format!("certificate-authority-data: |\n      {start}\n      {end}");

    for (case, kubeconfig) in [
        ("BOM and CRLF", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("JSON with tabs", json.replace("  ", "\t")),
        ("JSON with a BOM", format!("\u{feff}{json}")),
        ("no kind", clean.replace("apiVersion: v1\nkind: Config\n", "")),
        ("comments and markers", format!("# mine\n---\n{clean}...\n")),
        ("a second document", format!("{clean}---\ncurrent-context: other\n")),
        ("a repeated key", format!("current-context: old\n{clean}")),
        (
            "nulls",
            with("proxy-url:\n    extensions: null\n    insecure-skip-tls-verify: ~")
                + "preferences:\n",
        ),
        (
            "empty strings",
            with("proxy-url: ''\n    tls-server-name: ''\n    certificate-authority-data: ''"),
        ),
        ("a YAML 1.1 flag", with("insecure-skip-tls-verify: no")),
        ("unknown fields", with("colour: [blue]") + "mine: {a: 1}\n"),
        ("a server name", with("tls-server-name: localhost")),
        ("a trailing slash", clean.replace(&desk.server, &format!("{}/", desk.server))),
        ("wrapped base64", clean.replace("certificate-authority: ca.crt", &wrapped)),
        (
            "no check",
            clean.replace("certificate-authority: ca.crt", "insecure-skip-tls-verify: true"),
        ),
        ("anchors", format!("shared: &shared {CERTIFICATE}\n{}", desk.yaml("{<<: *shared}"))),
        (
            "half-made contexts",
            clean.replace(
                "contexts:\n",
                "contexts:\n- name: a\n- name: b\n  context: {namespace: x}\n",
            ),
        ),
        (
            "a broken unused user",
            format!(
                "{clean}- name: old\n  user: {{client-key: gone, auth-provider: {{name: gcp, config: null}}}}\n"
            ),
        ),
    ] {
        desk.agree(case, kubeconfig).await;
    }
    let utf16 =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    desk.agree("UTF-16, from PowerShell", utf16).await;
    Ok(())
}

#[tokio::test]
async fn users_of_every_kind() -> Result<()> {
    let desk = Desk::new().await?;
    let (token, certificate, key) = (&desk.token, desk.read("me.crt"), desk.read("me.key"));
    desk.write("both.pem", format!("Bag Attributes\n{key}{certificate}").replace('\n', "\r\n"));
    desk.write("sec1.key", sec1(&key)?);
    let plugin = |name: &str, status: Value| {
        let version = "client.authentication.k8s.io/v1beta1";
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        desk.write(name, serde_saphyr::to_string(&answer).unwrap());
        let path = desk.folder.path().join(name);
        json!({"apiVersion": version, "command": "cat", "args": [path], "env": null})
    };
    let token_plugin = plugin("token.yaml", json!({"token": token}));
    let certificate_plugin =
        plugin("pair.yaml", json!({"clientCertificateData": certificate, "clientKeyData": key}));

    for (case, user) in [
        ("token", json!({"token": token})),
        ("token file", json!({"token": "", "tokenFile": "token"})),
        ("token and file", json!({"token": "stale", "tokenFile": "token"})),
        ("one PEM file", json!({"client-certificate": "both.pem", "client-key": "both.pem"})),
        ("SEC1 key", json!({"client-certificate": "me.crt", "client-key": "sec1.key"})),
        ("plugin printing YAML", json!({"exec": token_plugin})),
        ("plugin with a certificate", json!({"exec": certificate_plugin})),
        ("token beside a plugin", json!({"token": token, "exec": certificate_plugin})),
        (
            "certificate beside a plugin",
            json!({"client-certificate": "me.crt", "client-key": "me.key", "exec": token_plugin}),
        ),
        (
            "impersonation",
            json!({"client-certificate": "me.crt", "client-key": "me.key", "as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/scope": ["c", "d"]}}),
        ),
    ] {
        desk.agree(case, desk.yaml(&user.to_string())).await;
    }
    Ok(())
}

/// A PKCS #8 key on P-384, as `openssl ecparam -genkey` would have written it.
fn sec1(pkcs8: &str) -> Result<String> {
    const CURVE: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x22";
    let base64: String = pkcs8.lines().filter(|line| !line.starts_with('-')).collect();
    let der = BASE64_STANDARD.decode(base64)?;
    assert_eq!(&der[17..24], CURVE, "the test kit now makes another kind of key");
    let (private, public) = der[30..].split_at(53);
    let key = [b"\x30\x81\xa4", private, b"\xa0\x07", CURVE, public].concat();
    let pem = |label, der| {
        format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
    };
    Ok(pem("EC PARAMETERS", CURVE) + &pem("EC PRIVATE KEY", &key))
}
