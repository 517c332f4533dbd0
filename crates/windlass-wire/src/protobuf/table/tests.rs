use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::generated::KINDS;
use super::{Form, Message, kind};

#[test]
fn each_kind_is_found_and_starts_with_its_metadata() {
    for &(api_version, name, message) in KINDS {
        assert!(kind(api_version, name).is_some_and(|found| std::ptr::eq(found, message)));
        assert_eq!(message.numbered(1).map(|field| field.name), Some("metadata"), "{name}");
    }
}

/// A build has one version of k8s-openapi's types, so this reads the source of them all.
#[test]
#[ignore = "needs K8S_OPENAPI_SOURCE, the folder of that crate"]
fn the_table_has_every_kind_and_field_of_k8s_openapi_in_every_version() {
    /// Discovery documents, which are no objects and are always read as JSON.
    const JSON_ONLY: [&str; 4] = ["APIGroup", "APIGroupList", "APIResourceList", "APIVersions"];

    let source = PathBuf::from(env::var_os("K8S_OPENAPI_SOURCE").unwrap()).join("src");
    let versions: Vec<_> =
        entries(&source).into_iter().filter(|path| path.join("api").is_dir()).collect();
    assert_eq!(versions.len(), 5, "the generator has one release for each version");

    for version in &versions {
        let mut checked = HashSet::new();
        for file in files_below(version) {
            let code = fs::read_to_string(&file).unwrap();
            let constant = |name| between(&code, &format!("const {name}: &'static str = \""), "\"");
            let (Some(api_version), Some(name)) = (constant("API_VERSION"), constant("KIND"))
            else {
                continue;
            };
            match kind(api_version, name) {
                Some(message) => check_struct(version, &file, message, &mut checked),
                None => assert!(JSON_ONLY.contains(&name), "{file:?} is not in kinds.txt"),
            }
        }
        assert!(checked.len() > 500, "{version:?} has only {} structs", checked.len());
    }
}

fn check_struct(version: &Path, file: &Path, message: &Message, checked: &mut HashSet<PathBuf>) {
    if !checked.insert(file.to_owned()) {
        return;
    }
    let code = fs::read_to_string(file).unwrap();
    if code.contains("(pub crate::serde_json::Value);") {
        let name = between(&code, "pub struct ", "(");
        assert!(message.fields.is_empty() && name == Some(message.name), "{file:?}");
        return;
    }
    assert!(code.contains("deserialize_struct("), "{file:?} is not a struct");
    for (name, rust_name) in code.lines().filter_map(|line| line.split_once("\" => Field::Key_")) {
        let (name, rust_name) = (&name.trim_start()[1..], rust_name.trim_end_matches(','));
        if matches!(name, "apiVersion" | "kind") && message.named(name).is_none() {
            assert!(code.contains(&format!("pub struct {} ", message.name)), "{file:?}");
            continue;
        }
        let rust_type = between(&code, &format!("\n    pub {rust_name}: "), ",\n").unwrap();
        let field = message.named(name).unwrap_or_else(|| panic!("no row for {name} of {file:?}"));
        let nested = rust_type.split_once("crate::").map(|(_, path)| path.trim_end_matches('>'));
        match (field.form, nested) {
            (Form::Object(message), Some(path)) => {
                check_struct(version, &file_of(version, path), message, checked);
            }
            (Form::Either(message), Some(path)) => assert!(path.ends_with(message.name)),
            (Form::Object(_) | Form::Either(_), None) => panic!("{name} of {file:?} is a scalar"),
            _ => {}
        }
    }
}

/// The file of a type such as `api::core::v1::PodSpec`.
fn file_of(version: &Path, rust_path: &str) -> PathBuf {
    let (module, name) = rust_path.rsplit_once("::").unwrap();
    let folder = version.join(module.replace("::", "/"));
    let index = fs::read_to_string(folder.join("mod.rs")).unwrap();
    let export = index.lines().find_map(|line| line.strip_suffix(&format!("::{name};"))).unwrap();
    folder.join(export.trim_start_matches("pub use self::")).with_extension("rs")
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(path).iter().flat_map(|entry| files_below(entry)).collect()
    } else {
        vec![path.to_owned()]
    }
}
