//! What `new` and `add` write, and what they refuse to. CI also builds and runs their output.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

const WINDLASS: &str = env!("CARGO_BIN_EXE_windlass");

fn run(binary: &Path, folder: &Path, command_line: &str) -> Result<String, String> {
    let output = Command::new(binary).args(command_line.split(' ')).current_dir(folder).output();
    let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn windlass(folder: &Path, command_line: &str) -> Result<String, String> {
    run(WINDLASS.as_ref(), folder, command_line)
}

fn shop(flags: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    windlass(folder.path(), format!("new shop {flags}").trim()).unwrap();
    let root = folder.path().join("shop");
    (folder, root)
}

fn read(root: &Path, path: &str) -> String {
    fs::read_to_string(root.join(path)).unwrap()
}

fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| match path.is_dir() {
        true => snapshot(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    });
    files.collect()
}

#[test]
fn bad_names_are_refused_with_the_rule_and_nothing_is_made() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, rule) in [
        ("My_Shop", "lowercase letters"),
        ("../shop", "lowercase letters"),
        ("1shop", "a letter first"),
        ("büro", "lowercase letters"),
        (&"a".repeat(56), "up to 55"),
        ("match", "keyword"),
        ("serde-json", "a crate that the project uses"),
        ("deps", "Cargo"),
        ("config-map", "give --kind"),
        ("shop --kind shop", "start with a capital"),
        ("shop --kind Type", "keyword"),
        ("shop --kind Main", "Cargo"),
        ("shop --kind Action", "another type"),
        ("shop --group shop", "with a dot"),
        ("shop --group shop.k8s.io", "belongs to Kubernetes"),
        ("shop --version 1", "such as v1"),
        ("shop --plural Shops", "lowercase letters"),
        ("shop --windlass-path .", "holds no Windlass"),
        ("shop --windlass-git here", "no URL"),
        ("shop --windlass-git file:///windlass?branch=next", "write it as URL#NAME"),
    ] {
        let complaint = windlass(folder.path(), &format!("new {arguments}")).unwrap_err();
        assert!(complaint.contains(rule), "{arguments}: {complaint}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn nothing_is_overwritten_and_a_refusal_changes_nothing() {
    let (folder, root) = shop("");
    windlass(&root, "add webhook Shop").unwrap();
    fs::write(root.join("samples/order.yaml"), "mine").unwrap();
    fs::write(root.join("src/till.rs"), "// mine").unwrap();
    let before = snapshot(&root);

    assert!(windlass(folder.path(), "new shop").unwrap_err().contains("exists already"));
    for (command_line, cause) in [
        ("add api Shop", "has Shop v1 already"),
        ("add api Shop --version v2 --group other.example.com", "share one group"),
        ("add api Order", "samples/order.yaml exists already"),
        ("add api Till", "a module `till` already"),
        ("add webhook Shop", "a module `shop_webhook` already"),
        ("add webhook Order", "defines no Order"),
    ] {
        let complaint = windlass(&root, command_line).unwrap_err();
        assert!(complaint.contains(cause), "{command_line}: {complaint}");
    }
    assert_eq!(snapshot(&root), before);
    assert!(windlass(folder.path(), "add api Order").unwrap_err().contains("in no project"));
}

#[test]
fn additions_keep_every_line_of_an_edited_main() {
    let (_folder, root) = shop("--group retail.example.org");
    let edited =
        read(&root, "src/main.rs").replace("    manager.run", "    let   mine = 1;\n\tmanager.run");
    let edited = format!("\u{feff}{}", edited.replace('\n', "\r\n"));
    fs::write(root.join("src/main.rs"), &edited).unwrap();

    for addition in
        ["api Order", "api Order --version v2", "api Order --version v3", "webhook Order"]
    {
        windlass(&root.join("src"), &format!("add {addition}")).unwrap();
    }

    let main = read(&root, "src/main.rs");
    let (added, kept): (Vec<_>, Vec<_>) =
        main.split_inclusive('\n').partition(|it| it.contains("order"));
    assert_eq!(kept.concat(), edited);
    let conversion =
        "Conversion::hub::<order::Order>().spoke::<order_v3::Order>().spoke::<order_v2::Order>()";
    let statements = [
        "Crd::of::<order::Order>()",
        "order::controller()",
        conversion,
        "order_webhook::webhook()",
    ];
    assert_eq!(added[4..], statements.map(|it| format!("\tmanager.add({it})?;\r\n")));
    assert!(read(&root, "src/order_v3.rs").contains(r#"group = "retail.example.org""#));
}

#[test]
fn what_has_no_evident_place_is_left_to_the_user() {
    let (_folder, root) = shop("");
    let main = read(&root, "src/main.rs").replace("manager.run()", "serve(manager)");
    fs::write(root.join("src/main.rs"), main).unwrap();

    let advice = windlass(&root, "add api Order").unwrap();
    assert!(advice.contains("manager.add(order::controller())?;"), "{advice}");
}

#[test]
fn windlass_comes_from_where_the_command_did_unless_told_otherwise() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    for (flags, expected) in [
        ("", format!("{{ path = {} }}", json!(crates.join("windlass")))),
        ("--windlass-git file:///w#next", r#"{ git = "file:///w", rev = "next" }"#.to_owned()),
        ("--windlass-version 0.2", r#""0.2""#.to_owned()),
        ("--windlass-git ssh://host/\"a\"", r#"{ git = "ssh://host/\"a\"" }"#.to_owned()),
    ] {
        let (_folder, root) = shop(flags);
        assert!(
            read(&root, "Cargo.toml").contains(&format!("\nwindlass = {expected}\n")),
            "{flags}"
        );
    }

    let home = tempfile::tempdir_in(Path::new(WINDLASS).parent().unwrap()).unwrap();
    let binary = home.path().join("bin/windlass");
    fs::create_dir(home.path().join("bin")).unwrap();
    fs::hard_link(WINDLASS, &binary).unwrap();
    let id = concat!(
        "windlass-cli ",
        env!("CARGO_PKG_VERSION"),
        " (git+https://example.com/w?tag=a#0123)"
    );
    fs::write(home.path().join(".crates2.json"), json!({"installs": {id: {}}}).to_string())
        .unwrap();
    run(&binary, home.path(), "new shop").unwrap();
    let expected = r#"windlass-test = { git = "https://example.com/w", rev = "0123" }"#;
    assert!(read(home.path(), "shop/Cargo.toml").contains(expected));
}

/// Types of two versions of one crate do not mix.
#[test]
fn a_project_asks_for_the_versions_that_windlass_uses() {
    let (_folder, root) = shop("");
    let workspace = read(env!("CARGO_MANIFEST_DIR").as_ref(), "../../Cargo.toml");
    let version = |manifest: &str, name: &str| {
        let line = manifest.lines().find(|line| line.starts_with(&format!("{name} = ")));
        line.unwrap().split('"').nth(1).unwrap().to_owned()
    };
    for name in ["k8s-openapi", "kube", "schemars"] {
        assert_eq!(version(&read(&root, "Cargo.toml"), name), version(&workspace, name));
    }
}
