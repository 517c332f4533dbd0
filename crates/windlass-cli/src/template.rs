//! The files that a project is made from.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

pub(crate) const CARGO_TOML: &str = include_str!("../templates/Cargo.toml.in");
pub(crate) const CI: &str = include_str!("../templates/ci.yml.in");
pub(crate) const CLUSTER_TEST: &str = include_str!("../templates/cluster.rs.in");
pub(crate) const DOCKERFILE: &str = include_str!("../templates/Dockerfile.in");
pub(crate) const KIND: &str = include_str!("../templates/kind.rs.in");
pub(crate) const MAIN: &str = include_str!("../templates/main.rs.in");
pub(crate) const README: &str = include_str!("../templates/README.md.in");
pub(crate) const SAMPLE: &str = include_str!("../templates/sample.yaml.in");
pub(crate) const VERSION: &str = include_str!("../templates/version.rs.in");
pub(crate) const WEBHOOK: &str = include_str!("../templates/webhook.rs.in");

/// Replaces each `{{name}}`, in one pass, so that no value is taken for a placeholder.
pub(crate) fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once("}}").expect("a placeholder is closed");
        let value = values.iter().find(|(known, _)| *known == name);
        text += value.unwrap_or_else(|| panic!("no value for the placeholder {name}")).1;
        text += rest;
    }
    text
}

/// Whether the code that surrounds a kind has an identifier `word` of its own.
pub(crate) fn uses(word: &str) -> bool {
    let lines = [KIND, VERSION, WEBHOOK].into_iter().flat_map(str::lines);
    let code = lines.filter_map(|line| line.split("//").next());
    let outside_strings = code.flat_map(|line| line.split('"').step_by(2));
    let in_word = |letter: char| letter.is_alphanumeric() || "_{}".contains(letter);
    let mut words = outside_strings.flat_map(|text| text.split(move |letter| !in_word(letter)));
    words.any(|other| !other.contains("{{") && other.trim_matches(['{', '}']) == word)
}

/// `code` as rustfmt writes it with the settings of `folder`, since line breaks depend on the
/// length of names. `None` if there is no rustfmt.
pub(crate) fn formatted(code: &str, folder: &Path) -> Option<String> {
    let mut rustfmt = Command::new("rustfmt");
    rustfmt.arg("--edition=2024").current_dir(folder.ancestors().find(|it| it.is_dir())?);
    let pipes = rustfmt.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = pipes.spawn().ok()?;
    child.stdin.take()?.write_all(code.as_bytes()).ok()?;
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}
