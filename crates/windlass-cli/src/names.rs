//! The names that a user chooses, checked against the rules of both Kubernetes and Rust.

use anyhow::{Result, bail, ensure};
use heck::ToSnakeCase;

use crate::template;

/// Leaves room for `-webhook` in the name of a Service.
const LONGEST_PROJECT: usize = 55;
/// Leaves room for `List` in a name of 63.
const LONGEST_KIND: usize = 59;

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield";
const CRATES: &str = "alloc core k8s_openapi kube proc_macro schemars serde serde_json std test \
    tokio tracing windlass windlass_test windlass_wire";
const CARGO_FOLDERS: &str = "build deps examples incremental";
const CARGO_FILES: &str = "lib main";
/// What derived code takes for granted.
const PRELUDE: &str = "Box Default Err From Into None Ok Option Result Self Some String Vec";

/// It names the folder, the package, the binary, the Lease and the Services.
pub(crate) fn project(name: &str) -> Result<String> {
    label(name, LONGEST_PROJECT)?;
    not_taken_by_rust(&name.replace('-', "_"))?;
    ensure!(!is_in(CARGO_FOLDERS, name), "Cargo keeps a folder of that name beside its binaries");
    Ok(name.to_owned())
}

/// It names a type, and in snake case a module.
pub(crate) fn kind(name: &str) -> Result<String> {
    ensure!(
        name.starts_with(|first: char| first.is_ascii_uppercase())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && name.len() <= LONGEST_KIND,
        "use up to {LONGEST_KIND} letters and digits and start with a capital, as in CronJob"
    );
    let module = name.to_snake_case();
    not_taken_by_rust(&module)?;
    ensure!(!is_in(CARGO_FILES, &module), "src/{module}.rs has a meaning of its own for Cargo");
    let taken = is_in(PRELUDE, name) || template::uses(name);
    ensure!(!taken, "the project's code needs the name {name} for another type");
    Ok(name.to_owned())
}

pub(crate) fn group(name: &str) -> Result<String> {
    ensure!(
        name.len() <= 253 - 64 && name.contains('.') && name.split('.').all(is_segment),
        "use a lowercase domain name with a dot in it, such as shop.example.com"
    );
    for reserved in ["k8s.io", "kubernetes.io"] {
        if format!(".{name}").ends_with(&format!(".{reserved}")) {
            bail!("{reserved} belongs to Kubernetes");
        }
    }
    Ok(name.to_owned())
}

/// Kubernetes takes other forms too, but cannot tell which of them is the newest.
pub(crate) fn version(name: &str) -> Result<String> {
    let is_number =
        |text: &str| text.parse::<u16>().is_ok_and(|it| it > 0 && it.to_string() == text);
    let numbers = name.strip_prefix('v').unwrap_or_default();
    let stage = numbers.split_once("alpha").or_else(|| numbers.split_once("beta"));
    let (major, minor) = stage.unwrap_or((numbers, "1"));
    ensure!(is_number(major) && is_number(minor), "use a version such as v1, v1alpha1 or v2beta3");
    Ok(name.to_owned())
}

pub(crate) fn plural(name: &str) -> Result<String> {
    label(name, 63).map(|()| name.to_owned())
}

/// A kind of the project, or the path of a type from elsewhere.
pub(crate) fn kind_or_path(name: &str) -> Result<String> {
    let Some((modules, last)) = name.rsplit_once("::") else { return kind(name) };
    let is_identifier = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphabetic())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    ensure!(
        modules.split("::").chain([last]).all(is_identifier),
        "use a path such as k8s_openapi::api::core::v1::Pod"
    );
    Ok(name.to_owned())
}

/// A name for a variable that holds an object of `kind`.
pub(crate) fn variable(kind: &str) -> String {
    let name = kind.to_snake_case();
    if template::uses(&name) || is_in(KEYWORDS, &name) { "object".to_owned() } else { name }
}

fn label(name: &str, longest: usize) -> Result<()> {
    ensure!(
        name.len() <= longest && is_segment(name) && name.starts_with(char::is_alphabetic),
        "Kubernetes wants up to {longest} lowercase letters, digits and -, with a letter first \
         and no - last"
    );
    Ok(())
}

fn is_segment(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn not_taken_by_rust(identifier: &str) -> Result<()> {
    ensure!(!is_in(KEYWORDS, identifier), "`{identifier}` is a keyword of Rust");
    ensure!(!is_in(CRATES, identifier), "`{identifier}` is a crate that the project uses");
    Ok(())
}

fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|other| other == word)
}
