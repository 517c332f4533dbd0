//! What the compiler says about common mistakes. One run of rustc checks them all, against the
//! library that Cargo has just built.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const PRELUDE: &str = "#![allow(unused)]
use windlass::prelude::*;
trait Kind: Object<DynamicType = ()> {}
";

/// The body of a function that is generic over a kind `K`, and what its one error must say.
const MISTAKES: [(&str, &[&str]); 9] = [
    (
        "async fn reconcile<K>(_: Arc<K>, _: Context) -> Outcome {
             let count = std::rc::Rc::new(0);
             std::future::ready(()).await;
             Ok(Action::done())
         }
         Controller::for_kind::<K>().reconcile(reconcile);",
        &["future cannot be sent between threads safely", "has type `Rc<i32>` which is not `Send`"],
    ),
    (
        "async fn reconcile<K>(_: &K, _: Context) -> Outcome { loop {} }
         Controller::for_kind::<K>().reconcile(reconcile::<K>);",
        &["expected function signature `fn(", "Arc<K>, windlass::Context)"],
    ),
    (
        "async fn reconcile<K>(_: Arc<K>) -> Outcome { loop {} }
         Controller::for_kind::<K>().reconcile(reconcile::<K>);",
        &["expected to take 2 arguments"],
    ),
    (
        "async fn reconcile<K>(_: Arc<K>, _: Context) -> windlass::Result<()> { loop {} }
         Controller::for_kind::<K>().reconcile(reconcile);",
        &["expected `Result<Action, ReconcileError>`, found `Result<(), Error>`"],
    ),
    (
        "fn reconcile<K>(_: Arc<K>, _: Context) -> Outcome { loop {} }
         Controller::for_kind::<K>().reconcile(reconcile);",
        &["is not a future"],
    ),
    (
        "async fn reconcile<K>(_: Arc<K>, _: Context) -> Outcome { loop {} }
         Controller::for_kind::<K>().reconciler(reconcile::<K>);",
        &["expected function signature `fn(", "Key, windlass::Context)"],
    ),
    (
        "struct Mirror;
         Controller::for_kind::<K>().reconciler(Mirror);",
        &["`Mirror` is not a reconciler of", "implement `Reconciler`"],
    ),
    (
        "struct WidgetSpec;
         Controller::for_kind::<WidgetSpec>();",
        &["`WidgetSpec` is not a Kubernetes object", "use the type named by its `kind`"],
    ),
    (
        "async fn default<K>(_: &K, _: &Admission) -> Verdict { loop {} }
         Webhook::for_kind::<K>().defaulter(default::<K>);",
        &["expected function signature", "mut K"],
    ),
];

/// Several builds may share the folder. The newest is at least as fresh as this test's own.
fn library(folder: &Path) -> PathBuf {
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let builds = files.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libwindlass-") && name.ends_with(".rlib")
    });
    builds.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap()
}

#[test]
fn each_mistake_gives_one_short_error_that_says_what_is_wrong() {
    let (folder, test) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let mut code = PRELUDE.to_owned();
    for (number, (body, _)) in MISTAKES.iter().enumerate() {
        let function = format!("use super::*;\nfn mistake<K: Kind>() {{\n{body}\n}}");
        std::fs::write(folder.path().join(format!("mistake{number}.rs")), function).unwrap();
        code += &format!("mod mistake{number};\n");
    }
    std::fs::write(folder.path().join("lib.rs"), code).unwrap();

    let dependencies = test.parent().unwrap();
    let output = Command::new("rustc")
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=json"])
        .arg(format!("-Ldependency={}", dependencies.display()))
        .arg(format!("--extern=windlass={}", library(dependencies).display()))
        .arg("--out-dir")
        .args([folder.path(), &folder.path().join("lib.rs")])
        .output();
    let output = String::from_utf8(output.unwrap().stderr).unwrap();
    let messages = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let errors = Vec::from_iter(messages.map(|it| it["rendered"].as_str().unwrap().to_owned()));

    for (number, (body, phrases)) in MISTAKES.iter().enumerate() {
        let own =
            Vec::from_iter(errors.iter().filter(|it| it.contains(&format!("mistake{number}.rs"))));
        let [error] = own[..] else { panic!("{body}\ngave {} errors: {errors:#?}", own.len()) };
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{error}");
        assert!(error.lines().count() <= 32, "{error}");
    }
}
