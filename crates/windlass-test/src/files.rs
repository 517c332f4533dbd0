//! Objects from YAML and JSON files.

use std::fs::File;
use std::path::{Path, PathBuf};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Doing, Error, Result};

/// The definitions in a file or folder, of which there must be at least one.
pub(crate) fn read_crds(path: &Path) -> Result<Vec<CustomResourceDefinition>> {
    let crds = read_kind(path)?;
    if crds.is_empty() {
        return Err(Error::new(format!("{} holds no CustomResourceDefinition", path.display())));
    }
    Ok(crds)
}

/// The objects of one built-in kind in a file or folder. Other kinds are passed over.
pub(crate) fn read_kind<K: k8s_openapi::Resource + DeserializeOwned>(
    path: &Path,
) -> Result<Vec<K>> {
    let mut objects = Vec::new();
    for file in files_at(path)? {
        for document in documents(&file)?.into_iter().filter(|found| found["kind"] == K::KIND) {
            let name = document["metadata"]["name"].clone();
            let what = format_args!("read {} {name} in {}", K::KIND, file.display());
            objects.push(serde_json::from_value(document).doing(what)?);
        }
    }
    Ok(objects)
}

/// Every object in a file or folder, with the file that it is from.
pub(crate) fn read_objects(path: &Path) -> Result<Vec<(PathBuf, Value)>> {
    let mut objects = Vec::new();
    for file in files_at(path)? {
        objects.extend(documents(&file)?.into_iter().map(|object| (file.clone(), object)));
    }
    Ok(objects)
}

/// `path` itself, or the YAML and JSON files directly in it, by name.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().and_then(|entries| {
        entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()
    });
    let mut files = entries.doing(format_args!("read {}", path.display()))?;
    files.retain(|file| is_manifest(file));
    files.sort();
    Ok(files)
}

fn is_manifest(file: &Path) -> bool {
    // Editors and macOS leave hidden files beside the real ones, under the same extension.
    let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let extension = file.extension().unwrap_or_default();
    let known = ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    known && !hidden && !file.is_dir()
}

fn documents(file: &Path) -> Result<Vec<Value>> {
    let what = format!("read {}", file.display());
    parse(File::open(file).doing(&what)?).doing(&what)
}

/// Every object in a stream, with lists as `kubectl get -o yaml` prints them taken apart.
pub(crate) fn parse(mut reader: impl std::io::Read) -> Result<Vec<Value>> {
    // A schema nests two levels for each of its object's, which passes the default limit.
    let limits = serde_saphyr::options! { budget: serde_saphyr::budget! { max_depth: 128 } };
    let mut objects = Vec::new();
    for document in serde_saphyr::read_with_options::<_, Value>(&mut reader, limits) {
        let mut document = document.map_err(Error::new)?;
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items") {
            Some(Value::Array(items)) if is_list => objects.append(items),
            _ => objects.push(document),
        }
    }
    Ok(objects)
}
