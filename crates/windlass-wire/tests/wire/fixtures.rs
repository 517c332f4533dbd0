//! Each `NAME.pb` must read just like its twin `NAME.json`.
//!
//! The twins in `tests/twins` came from a real server. `WIRE_FIXTURES` names a folder of more, such
//! as the test data of the Go module `k8s.io/api`, which has every field of every kind set.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Envelope, Scanner, Schema};

#[test]
fn each_protobuf_fixture_reads_like_its_json_twin() {
    check_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/twins"));
    if let Some(folder) = env::var_os("WIRE_FIXTURES") {
        // Cargo runs a test in its package's folder, but a relative path is meant from the shell's.
        check_folder(&PathBuf::from(env::var_os("PWD").unwrap_or_default()).join(folder));
    }
}

fn check_folder(folder: &Path) {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "pb"));
    assert!(!paths.is_empty(), "{folder:?} has no fixtures");

    let failures: Vec<_> = paths
        .iter()
        .filter_map(|path| check(path).err().map(|error| format!("{}: {error}", path.display())))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check(path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let (body, json) = (fs::read(path)?, fs::read(path.with_extension("json"))?);
    let Envelope { api_version, kind, object } = Envelope::open(&body)?;
    let schema = Schema::new(api_version, kind);
    let exact = |encoding, object| -> Result<Value, Box<dyn std::error::Error>> {
        Ok(schema.to_json_exact(encoding, object)?.ok_or("it has a field that the table lacks")?)
    };
    compare("", &exact(Protobuf, object)?, &exact(Json, &json)?)?;

    if kind != "Status" {
        let [mut first, mut second] = [(); 2].map(|()| Scanner::new(schema.clone(), false));
        let (from_protobuf, from_json) = (first.scan(Protobuf, object)?, second.scan(Json, &json)?);
        if from_protobuf.header != from_json.header {
            Err(format!("{:?} is not {:?}", from_protobuf.header, from_json.header))?;
        }
        compare("scanned", &exact(Protobuf, from_protobuf.body)?, &exact(Json, from_json.body)?)?;
    }
    Ok(())
}

/// Names the innermost place in which two values differ.
fn compare(path: &str, decoded: &Value, twin: &Value) -> Result<(), String> {
    if let (Value::Object(left), Value::Object(right)) = (decoded, twin) {
        for key in left.keys().chain(right.keys()) {
            let path = format!("{path}/{key}");
            let (Some(left), Some(right)) = (left.get(key), right.get(key)) else {
                return Err(format!("{path} is in only one encoding"));
            };
            if left != right {
                return compare(&path, left, right);
            }
        }
    }
    if let (Value::Array(left), Value::Array(right)) = (decoded, twin) {
        for (index, (left, right)) in left.iter().zip(right).enumerate() {
            compare(&format!("{path}/{index}"), left, right)?;
        }
    }
    if decoded == twin { Ok(()) } else { Err(format!("{path} is {decoded}, not {twin}")) }
}
