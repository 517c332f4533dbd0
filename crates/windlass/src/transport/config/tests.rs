use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::{ErrorKind, Result};

/// A machine that exists only in a temporary folder.
struct Machine {
    root: TempDir,
    environment: Environment,
}

impl Machine {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let environment = Environment {
            variables: Default::default(),
            home: Some(root.path().join("home")),
            service_account: root.path().join("account"),
        };
        Self { root, environment }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.environment.variables.insert(name.into(), value.as_ref().into());
    }

    fn list(&mut self, names: &[&str]) {
        let path = |name: &&str| {
            if name.is_empty() { PathBuf::new() } else { self.root.path().join(name) }
        };
        self.set("KUBECONFIG", std::env::join_paths(names.iter().map(path)).unwrap());
    }

    fn become_pod(&mut self, host: &str) {
        self.set("KUBERNETES_SERVICE_HOST", host);
        self.set("KUBERNETES_SERVICE_PORT", "443");
        self.write("account/token", "token");
        self.write("account/namespace", "operators\n");
        self.write("account/ca.crt", rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    }

    fn read(&self, config: Config) -> Result<Profile> {
        let Target::Network(source) = config.target else { panic!("not a network") };
        source.read(&self.environment).map(|(profile, _)| profile)
    }

    fn host(&self, config: Config) -> String {
        self.read(config).unwrap().server.host().to_owned()
    }

    fn complaint(&self, config: Config) -> String {
        let error = self.read(config).err().expect("the config was accepted");
        assert_eq!(error.kind(), ErrorKind::Config);
        error.to_string()
    }
}

/// Context and cluster are both called `name`, and the server is `NAME.test`.
fn kubeconfig(name: &str) -> String {
    format!(
        "current-context: {name}
contexts:
- name: {name}
  context: {{cluster: {name}, user: me}}
clusters:
- name: {name}
  cluster:
    server: https://{name}.test
users:
- name: me
  user:
    token: hush
"
    )
}

#[test]
fn the_lookup_goes_from_path_to_kubeconfig_to_pod_to_home() {
    let mut machine = Machine::new();
    assert!(machine.complaint(Config::infer()).starts_with("found no cluster"));

    machine.write("home/.kube/config", kubeconfig("home"));
    machine.set("KUBECONFIG", "");
    assert_eq!(machine.host(Config::infer()), "home.test");

    machine.become_pod("pod.test");
    assert_eq!(machine.host(Config::infer()), "pod.test");
    assert_eq!(machine.host(Config::infer().context("home")), "home.test");

    machine.write("listed", kubeconfig("listed"));
    machine.list(&["listed"]);
    assert_eq!(machine.host(Config::infer()), "listed.test");

    let named = machine.write("named", kubeconfig("named"));
    assert_eq!(machine.host(Config::from_kubeconfig(named)), "named.test");
}

#[test]
fn a_mistyped_path_never_falls_back_to_the_home_cluster() {
    let mut machine = Machine::new();
    machine.write("home/.kube/config", kubeconfig("home"));
    machine.list(&["typo"]);
    assert!(machine.complaint(Config::infer()).starts_with("no file in KUBECONFIG exists"));
    let complaint = machine.complaint(Config::from_kubeconfig(machine.root.path().join("typo")));
    assert!(complaint.contains("typo: No such file"), "{complaint}");
}

#[test]
fn a_pod_may_have_an_ipv6_service() {
    let mut machine = Machine::new();
    machine.become_pod("fd00::1");
    let profile = machine.read(Config::infer()).unwrap();
    assert_eq!(profile.server.url("/api").unwrap(), "https://[fd00::1]:443/api");
    assert_eq!((profile.server.host(), &*profile.namespace), ("fd00::1", "operators"));
}

#[test]
fn listed_files_are_merged_and_the_first_definition_wins() {
    let mut machine = Machine::new();
    machine.write("empty", "");
    machine.write("a/users", "current-context: ''\nusers: [{name: me, user: {tokenFile: token}}]");
    machine.write("first", kubeconfig("one"));
    machine.write("second", kubeconfig("one").replace(".test", ".shadowed"));
    machine.write("third", kubeconfig("two"));
    machine.list(&["", "missing", "empty", "a/users", "first", "second", "third"]);

    let profile = machine.read(Config::infer()).unwrap();
    assert_eq!(profile.server.host(), "one.test");
    assert_eq!(profile.user.token, None);
    assert_eq!(Path::new(&profile.user.token_file.unwrap()), machine.root.path().join("a/token"));
    assert_eq!(machine.host(Config::infer().context("two")), "two.test");
}

#[test]
fn rereading_keeps_to_the_context_that_was_current_at_first() {
    let mut machine = Machine::new();
    machine.write("first", kubeconfig("staging"));
    machine.write("second", kubeconfig("production"));
    machine.list(&["first", "second"]);
    let (_, pinned) = Source::Inferred { context: None }.read(&machine.environment).unwrap();
    machine.write("first", kubeconfig("staging").replacen("staging", "production", 1));
    assert_eq!(pinned.unwrap().read(&machine.environment).unwrap().0.server.host(), "staging.test");
}

#[test]
fn a_broken_file_gets_its_name_and_the_cause_but_no_secret() {
    let machine = Machine::new();
    let with = |setting: &str| {
        kubeconfig("a").replace("    server:", &format!("    {setting}\n    server:"))
    };
    for (content, cause) in [
        (String::new(), "no current-context"),
        ("hush".to_owned(), "line 1"),
        (kubeconfig("a").replace("token: hush", "token: [hush"), "line 1"),
        (kubeconfig("a").replace("token: hush", "token: *hush"), "line 12"),
        (kubeconfig("a").replace("token: hush", "token: !hush x\n   y: z"), "line 1"),
        (kubeconfig("a").replace("token: hush", "token:hush"), "line 12"),
        (kubeconfig("a").replacen(": a", ": b", 1), r#"no context "b", only ["a"]"#),
        (kubeconfig("a").replace("cluster: a", "cluster: b"), r#"no cluster "b""#),
        (kubeconfig("a").replace("https://a.test", "''"), "has no server"),
        (kubeconfig("a").replace("https://", "ftp://me:hush@"), "not an http:// or https:// URL"),
        (kubeconfig("a").replace(".test", ".test:99999"), "port"),
        (with("insecure-skip-tls-verify: hush"), "line 8"),
        (with("certificate-authority: gone.crt"), "gone.crt: No such file"),
        (with("certificate-authority-data: '!'"), "certificate-authority-data is not base64"),
        (with("certificate-authority-data: AAAA"), "holds no PEM certificate"),
        (
            with("certificate-authority-data: AAAA\n    insecure-skip-tls-verify: true"),
            "contradicts",
        ),
        (with("proxy-url: gopher://me:hush@proxy.test"), "proxy-url: the proxy is not"),
    ] {
        let path = machine.write("config", content);
        let complaint = machine.complaint(Config::from_kubeconfig(&path));
        assert!(complaint.contains(path.to_str().unwrap()), "{complaint}");
        assert!(complaint.contains(cause) && !complaint.contains("hush"), "{complaint}");
    }
}

#[test]
fn the_environment_chooses_a_proxy_as_it_does_for_go() {
    let proxy = |server: &str, variables: &[(&str, &str)]| {
        let mut machine = Machine::new();
        variables.iter().for_each(|(name, value)| machine.set(name, value));
        let path = machine.write("config", kubeconfig("a").replace("https://a.test", server));
        let proxy = machine.read(Config::from_kubeconfig(path)).unwrap().proxy;
        proxy.map(|proxy| proxy.uri().to_string())
    };
    let set = ("https_proxy", "proxy.test:3128");
    assert_eq!(proxy("https://a.test", &[set]).unwrap(), "http://proxy.test:3128/");
    assert!(proxy("https://a.test", &[set, ("NO_PROXY", "b.test,a.test:8443,")]).is_some());
    assert!(proxy("http://a.test", &[("HTTP_PROXY", "proxy.test")]).is_some());
    assert!(
        proxy("https://a.test\n    proxy-url: socks5://p.test", &[("NO_PROXY", "*")]).is_some()
    );

    for direct in ["http://a.test", "https://localhost", "https://127.0.0.1:6443", "https://[::1]"]
    {
        assert_eq!(proxy(direct, &[set]), None, "{direct}");
    }
    for exempt in ["*", "a.test", "x, .test", "*.test", "A.TEST", "a.test:443"] {
        assert_eq!(proxy("https://a.test", &[set, ("no_proxy", exempt)]), None, "{exempt}");
    }
    assert_eq!(proxy("https://10.96.0.1", &[set, ("NO_PROXY", "10.0.0.0/8")]), None);
    assert_eq!(proxy("https://[fd00::1]", &[set, ("NO_PROXY", "[fd00::1]:443")]), None);
}
