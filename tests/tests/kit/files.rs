//! CRDs from files, as people save them.

use std::fs;
use std::path::Path;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use windlass_test::{ControlPlane, Result};

use crate::raw::plane;

fn crd(plural: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {plural}.files.example.com
  creationTimestamp: null
spec:
  group: files.example.com
  names: {{ kind: K{plural}, plural: {plural} }}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {{ type: object, description: Größe }}
"
    )
}

async fn install(path: &Path) -> Result<ControlPlane> {
    let cluster = plane().await.kubeconfig();
    ControlPlane::builder().existing_cluster(cluster).crds_from(path).start().await
}

#[tokio::test]
async fn a_folder_of_files_in_every_usual_form_is_installed() {
    let windows = format!("\u{feff}{}", crd("windows").replace('\n', "\r\n"));
    let powershell = format!("\u{feff}{}", crd("powershell"));
    let bundle =
        format!("# Generated\n---\n---\nkind: Namespace\n--- # next\n{}...\n", crd("bundled"));
    let exported = crd("exported").replace("creationTimestamp: null", "resourceVersion: \"7\"");
    let list = format!("kind: List\nitems:\n- {}", exported.replace('\n', "\n  "));
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in [
        ("windows.YAML", windows.into_bytes()),
        ("powershell.yml", powershell.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("bundle.yaml", bundle.into_bytes()),
        ("list.yaml", list.into_bytes()),
        ("kustomization.yaml", b"resources: [list.yaml]".to_vec()),
        ("._list.yaml", vec![0, 5, 22, 7, 0xff]),
        ("notes.txt", b"a: b: c".to_vec()),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }

    let plane = install(folder.path()).await.unwrap();
    let api = Api::<CustomResourceDefinition>::all(plane.kube_client());
    for plural in ["windows", "powershell", "bundled", "exported"] {
        let mut crd = api.get(&format!("{plural}.files.example.com")).await.unwrap();
        let schema = crd.spec.versions.remove(0).schema.unwrap().open_api_v3_schema.unwrap();
        assert_eq!(schema.description.unwrap(), "Größe");
    }
}

#[tokio::test]
async fn a_bad_path_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    for (name, content, cause) in [
        ("missing.yaml", None, "No such file"),
        ("other.yaml", Some("kind: Namespace".to_owned()), "holds no CustomResourceDefinition"),
        ("broken.yaml", Some("a: 1\nb: c: d".to_owned()), "line 2"),
        ("old.yaml", Some(crd("old").replace("io/v1", "io/v1beta1")), "v1beta1"),
    ] {
        let path = folder.path().join(name);
        content.map(|content| fs::write(&path, content)).transpose().unwrap();
        let error = install(&path).await.unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
