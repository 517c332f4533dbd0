//! The three forms of the manifests: a stream, a kustomization and a chart.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::options::{Exposure, Format};
use super::{Install, Operator, Options, chart};
use crate::error::invalid;
use crate::{Error, ErrorKind, Result};

/// The text of each file, by its path in the output folder.
pub(super) type Files = BTreeMap<String, String>;

/// The folders, in the output folder, that files are written to.
const FOLDERS: [&str; 3] = ["", "crds/", "templates/"];

/// Does what `OPERATOR manifests` is asked to. Nothing is written unless all of it can be made.
pub(crate) fn write(operator: &Operator, options: &Options) -> Result<()> {
    let name = &operator.name;
    let fixed = operator.webhooks.self_managed().and_then(|settings| settings.namespace.clone());
    let namespace = options.namespace.clone().or(fixed.clone());
    let namespace = namespace.unwrap_or_else(|| format!("{name}-system"));
    let install = Install { operator, options, name, namespace: &namespace };
    install.check()?;
    if let Some(fixed) = fixed.as_ref().filter(|fixed| **fixed != namespace) {
        return Err(invalid(format!(
            "the code keeps its webhook certificates in namespace {fixed}"
        )));
    }
    if install.metrics() == Exposure::Off && (options.service_monitor || options.dashboard) {
        return Err(invalid("with --metrics=off there is nothing to monitor"));
    }

    let (files, folder) = match (options.format, &options.output) {
        (Format::Yaml, None) => return print(&install),
        (Format::Yaml, Some(_)) => {
            return Err(invalid("--output needs --format=kustomize or --format=helm"));
        }
        (_, None) => return Err(invalid("this format needs a folder: name it with --output")),
        (Format::Kustomize, Some(folder)) => (kustomization(&install)?, folder),
        (Format::Helm, Some(folder)) => (chart::files(&install, fixed.is_some())?, folder),
    };
    save(name, &files, folder).map_err(|error| {
        Error::new(ErrorKind::Other, format!("write {}: {error}", folder.display()))
    })
}

fn print(install: &Install<'_>) -> Result<()> {
    let parts = install.namespace_part().into_iter().chain(install.parts()?);
    let text = yaml(&Vec::from_iter(parts.flat_map(|part| part.objects)))?;
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| Error::new(ErrorKind::Other, error).context("print")),
    }
}

fn kustomization(install: &Install<'_>) -> Result<Files> {
    let (mut files, mut resources) = (Files::new(), Vec::new());
    for part in install.namespace_part().into_iter().chain(install.parts()?) {
        let path = format!("{}.yaml", part.name);
        files.insert(path.clone(), yaml(&part.objects)?);
        resources.push(path);
    }
    let index = json!({
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": resources,
    });
    files.insert("kustomization.yaml".to_owned(), yaml(&[index])?);
    Ok(files)
}

/// Every scalar stays on one line, so no text can pass for the start of a document.
pub(super) fn yaml(documents: &[Value]) -> Result<String> {
    let documents = documents.iter().map(|document| {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(document, options)
            .map_err(|error| Error::new(ErrorKind::Other, format!("write YAML: {error}")))
    });
    Ok(documents.collect::<Result<Vec<_>>>()?.join("---\n"))
}

/// Replaces what an earlier run wrote, which its first line tells, and touches no other file.
fn save(operator: &str, files: &Files, folder: &Path) -> io::Result<()> {
    // It names the file, so that a copy under another name is the user's.
    let header = |path: &str| {
        format!("# Written by `{operator} manifests`, whose next run undoes any edit of {path}.")
    };
    let is_ours = |path: &str| {
        let text = fs::read_to_string(folder.join(path)).unwrap_or_default();
        text.lines().next().is_some_and(|line| line.ends_with(&header(path)))
    };
    if let Some(path) = files.keys().find(|it| folder.join(it).exists() && !is_ours(it)) {
        let problem =
            format!("{path} was not written by this command: move it, or use another folder");
        return Err(io::Error::other(problem));
    }
    for (path, text) in files {
        let file = folder.join(path);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(file, format!("{}\n{text}", header(path)))?;
    }
    // Helm would go on installing a template that is no longer wanted.
    for prefix in FOLDERS.into_iter().filter(|prefix| folder.join(prefix).is_dir()) {
        for entry in folder.join(prefix).read_dir()? {
            let entry = entry?;
            let path = format!("{prefix}{}", entry.file_name().display());
            if !files.contains_key(&path) && is_ours(&path) {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}
