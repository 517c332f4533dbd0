//! The stream, the kustomization and the chart, as their own tools and a real API server take them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;
use windlass_test::ControlPlane;

use crate::support::{find, manifests, objects, run, specimen};

const APPLY: &str =
    "apply --server-side --force-conflicts --validate=strict --warnings-as-errors -f -";

/// Text that YAML, Helm or a kubelet could take for something else.
const AWKWARD: [&str; 24] = [
    "{{ .Release.Name }}",
    "{{{",
    "}}",
    "slot-namespace",
    "a slot-args",
    "x\n---\nkind: Secret",
    "a: b # c",
    "'",
    "\"\\",
    "yes",
    "n",
    "Off",
    "~",
    "",
    " a ",
    "1e3",
    "0o17",
    "1_000",
    "1:30",
    "2001-01-01",
    "<<",
    "=",
    "\u{2028}\té",
    "$(POD_NAMESPACE)$$",
];

/// The tools themselves mangle a key that is empty, is `<<` or has a line separator.
fn key(text: &str) -> &str {
    match text {
        "" => "empty",
        "<<" => "merge",
        _ if !text.is_ascii() => "é",
        _ => text,
    }
}

/// An operator with awkward text in its arguments and, as keys and values, in a CRD.
fn awkward(name: &str, flags: &str) -> Result<String, String> {
    let fields = AWKWARD
        .iter()
        .map(|text| (key(text).to_owned(), json!({"type": "string", "default": text})));
    let schema = json!({"type": "object", "properties": Value::Object(fields.collect())});
    let definition = json!({
        "metadata": {"name": format!("{name}s.forms.example.com")},
        "spec": {
            "group": "forms.example.com",
            "scope": "Cluster",
            "names": {"kind": name.to_uppercase(), "plural": format!("{name}s")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, definition.to_string()).unwrap();
    let crd = file.path().display();
    let line =
        format!("--name={name} --crd={crd} --with=pod-webhook manifests --dashboard {flags}");
    let arguments = AWKWARD.map(|text| format!("--arg={text}"));
    specimen(line.split_whitespace().chain(arguments.iter().map(String::as_str)))
}

/// Sees that the server has stored the awkward text as it was meant.
async fn assert_text_survived(plane: &ControlPlane, name: &str, namespace: &str) {
    let get = async |what: String| -> Value {
        let stored = run(plane.kubectl(), &format!("get -ojson -n {namespace} {what}"), "").await;
        serde_json::from_str(&stored.unwrap()).unwrap()
    };
    let deployment = get(format!("deployment/{name}")).await;
    let arguments =
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    assert_eq!(
        arguments[arguments.len() - AWKWARD.len()..],
        AWKWARD.map(|it| it.replace('$', "$$"))
    );

    let definition = get(format!("crd/{name}s.forms.example.com")).await;
    let fields = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    AWKWARD.iter().for_each(|text| assert_eq!(fields[key(text)]["default"], *text));
    let map = get(format!("configmap/{name}-dashboard")).await;
    assert!(map["data"][format!("{name}.json")].as_str().unwrap().contains("{{controller}}"));
}

#[tokio::test]
async fn the_server_takes_the_stream_and_its_pod_is_restricted() {
    let (plane, stream) = (ControlPlane::shared().await, awkward("stream", "-n 123").unwrap());
    assert_eq!(stream, awkward("stream", "-n 123").unwrap());
    run(plane.kubectl(), APPLY, &stream).await.unwrap();
    assert_text_survived(plane, "stream", "123").await;

    let enforce = "label namespace 123 pod-security.kubernetes.io/enforce=restricted";
    run(plane.kubectl(), enforce, "").await.unwrap();
    let spec = find(&objects(&stream), "Deployment")["spec"]["template"]["spec"].clone();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
    run(plane.kubectl(), &format!("-n 123 {APPLY}"), &pod.to_string()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs kustomize"]
async fn the_server_takes_what_kustomize_builds() {
    let (plane, folder) = (ControlPlane::shared().await, tempfile::tempdir().unwrap());
    let folder = folder.path().display();
    awkward("built", &format!("--format=kustomize -o {folder}")).unwrap();

    let built = run(Command::new("kustomize"), &format!("build {folder}"), "").await.unwrap();
    assert_eq!(objects(&built).len(), objects(&awkward("built", "").unwrap()).len());
    run(plane.kubectl(), APPLY, &built).await.unwrap();
    assert_text_survived(plane, "built", "built-system").await;
    run(plane.kubectl(), &APPLY.replace("-f -", &format!("-k {folder}")), "").await.unwrap();
    assert_text_survived(plane, "built", "built-system").await;
}

#[tokio::test]
#[ignore = "needs helm"]
async fn helm_installs_the_chart_in_any_namespace() {
    let (plane, home) = (ControlPlane::shared().await, tempfile::tempdir().unwrap());
    let chart = home.path().join("chart").display().to_string();
    let helm = async |arguments: String| {
        let mut helm = Command::new("helm");
        helm.env("KUBECONFIG", plane.kubeconfig()).env("HOME", home.path());
        run(helm, &arguments, "").await
    };
    awkward("chart", &format!("--namespaced --format=helm -o {chart}")).unwrap();
    helm(format!("lint --strict {chart}")).await.unwrap();
    helm(format!("install one {chart} -n 456 --create-namespace --set replicas=3")).await.unwrap();
    assert_text_survived(plane, "chart", "456").await;
    let replicas = "get deployment/chart -n 456 -ojsonpath={.spec.replicas}";
    assert_eq!(run(plane.kubectl(), replicas, "").await.unwrap(), "3");

    // It renders what the stream holds, but for the empty settings that it offers.
    let rendered =
        objects(&helm(format!("template {chart} -n other --include-crds")).await.unwrap());
    for object in objects(&awkward("chart", "--namespaced -n other --existing-namespace").unwrap())
    {
        assert!(object["kind"] == "Deployment" || rendered.contains(&object), "{object}");
    }

    let converting = format!("--with=conversion manifests --format=helm -o {chart}2");
    specimen(converting.split(' ')).unwrap();
    helm(format!("template {chart}2 -n specimen-system")).await.unwrap();
    let refusal = helm(format!("template {chart}2 -n other")).await.unwrap_err();
    assert!(refusal.contains("tied to the namespace specimen-system"), "{refusal}");
}

#[test]
fn cert_manager_takes_over_the_certificate_and_its_rights() {
    let objects = manifests("--with=conversion,pod-webhook manifests --cert-manager -n a");
    for kind in ["CustomResourceDefinition", "ValidatingWebhookConfiguration"] {
        let annotations = &find(&objects, kind)["metadata"]["annotations"];
        assert_eq!(annotations["cert-manager.io/inject-ca-from"], "a/specimen-webhook");
    }
    let certificate = find(&objects, "Certificate");
    assert_eq!(certificate["metadata"]["name"], "specimen-webhook");
    assert_eq!(certificate["spec"]["dnsNames"], json!(["specimen-webhook.a.svc"]));
    let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], certificate["spec"]["secretName"]);
    assert!(!json!(objects).to_string().contains(r#""secrets""#));
}

#[test]
fn a_folder_loses_what_is_stale_and_nothing_of_the_users() {
    let folder = tempfile::tempdir().unwrap();
    let write = |with: &str| {
        let line = format!("--with={with} manifests --format=helm -o {}", folder.path().display());
        specimen(line.split(' '))
    };
    let file = |name: &str| folder.path().join(Path::new("templates").join(name));
    write("pod-webhook").unwrap();
    fs::copy(file("webhooks.yaml"), file("mine.yaml")).unwrap();
    // As a checkout on Windows would have it.
    let rbac = fs::read_to_string(file("rbac.yaml")).unwrap();
    fs::write(file("rbac.yaml"), format!("\u{feff}{}", rbac.replace('\n', "\r\n"))).unwrap();
    write("settings").unwrap();
    assert!(file("mine.yaml").exists() && !file("webhooks.yaml").exists());

    fs::write(file("rbac.yaml"), "mine").unwrap();
    let complaint = write("pod-webhook").unwrap_err();
    assert!(
        complaint.contains("templates/rbac.yaml was not written by this command"),
        "{complaint}"
    );
    assert_eq!(fs::read_to_string(file("rbac.yaml")).unwrap(), "mine");
    assert!(!file("webhooks.yaml").exists());
}

#[test]
fn the_users_own_definitions_stay_beside_the_written_ones() {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("manifests --format=kustomize -o {}", folder.path().display());
    let crds = folder.path().join("crds");
    fs::create_dir(&crds).unwrap();
    let mine = "kind: CustomResourceDefinition\n";
    fs::write(crds.join("mine.yaml"), mine).unwrap();

    specimen(line.split(' ')).unwrap();
    let mut files = crds.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let written = files.find(|path| !path.ends_with("mine.yaml")).unwrap();
    fs::copy(&written, crds.join("copy.yaml")).unwrap();
    specimen(line.split(' ')).unwrap();
    assert_eq!(fs::read_to_string(crds.join("mine.yaml")).unwrap(), mine);
    assert_eq!(fs::read(crds.join("copy.yaml")).unwrap(), fs::read(&written).unwrap());

    fs::write(&written, mine).unwrap();
    let complaint = specimen(line.split(' ')).unwrap_err();
    assert!(complaint.contains("was not written by this command"), "{complaint}");
    assert_eq!(fs::read_to_string(written).unwrap(), mine);
}

#[test]
fn options_that_cannot_work_are_refused() {
    for (command_line, cause) in [
        ("manifests -n Shop", "lowercase letters"),
        ("manifests --image=a\nb", "expected an image"),
        ("manifests --replicas=-1", "--replicas"),
        ("manifests --memory=512", "Mi or Gi"),
        ("manifests --chart-version=1", "such as 1.2.0"),
        ("manifests --format=helm", "--output"),
        ("manifests -o folder", "--format"),
        ("manifests --metrics=off --service-monitor", "nothing to monitor"),
        ("--name=1st manifests", "start with a letter"),
    ] {
        let complaint = specimen(command_line.split(' ')).unwrap_err();
        assert!(complaint.contains(cause), "{command_line}: {complaint}");
    }
}
