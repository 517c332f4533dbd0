//! The manifests as a Helm chart.
//!
//! The objects are made with placeholders and written as YAML. Whatever Helm would take for an
//! action is then escaped, and only after that do the placeholders become actions.

use serde_json::{Value, json};

use super::output::{Files, yaml};
use super::{Install, Part};
use crate::Result;

const POD: &str = "/spec/template/spec";

/// The names in `values.yaml`, and the object of the Deployment that has a field of that name.
const SETTINGS: [(&str, &str); 7] = [
    ("replicas", "/spec"),
    ("image", "/spec/template/spec/containers/0"),
    ("resources", "/spec/template/spec/containers/0"),
    ("affinity", POD),
    ("imagePullSecrets", POD),
    ("nodeSelector", POD),
    ("tolerations", POD),
];

/// `pinned` says that the operator's code names its namespace.
pub(super) fn files(install: &Install<'_>, mut pinned: bool) -> Result<Files> {
    let is_definition = |part: &Part| part.name.starts_with("crds/");
    let (mut files, mut everything) = (Files::new(), String::new());
    for part in install.parts()? {
        let text = yaml(&part.objects)?;
        everything += &text;
        if is_definition(&part) {
            // Helm does not fill in `crds/`, so a conversion's Service cannot follow the release.
            pinned |= part.objects.iter().any(|it| it["spec"]["conversion"]["webhook"].is_object());
            files.insert(format!("{}.yaml", part.name), text);
        }
    }
    let mut mark = "slot-".to_owned();
    while everything.contains(&mark) {
        mark.insert(0, 's');
    }

    let mut values = json!({
        "affinity": {}, "imagePullSecrets": [], "nodeSelector": {}, "tolerations": [],
    });
    let namespace = format!("{mark}namespace");
    let parts = Install { namespace: &namespace, ..*install }.parts()?;
    for mut part in parts.into_iter().filter(|part| !is_definition(part)) {
        if let Some(deployment) = part.objects.iter_mut().find(|it| it["kind"] == "Deployment") {
            extract(deployment, &mut values, &mark, install.options.arguments.len());
        }
        let template: String = yaml(&part.objects)?.lines().map(|line| fill(line, &mark)).collect();
        files.insert(format!("templates/{}.yaml", part.name), template);
    }
    if pinned {
        files.insert("templates/guard.yaml".to_owned(), guard(install.namespace));
    }
    let chart = json!({
        "apiVersion": "v2",
        "name": install.name,
        "description": format!("The {} operator", install.name),
        "version": install.options.chart_version.to_string(),
    });
    files.insert("Chart.yaml".to_owned(), yaml(&[chart])?);
    files.insert("values.yaml".to_owned(), yaml(&[values])?);
    Ok(files)
}

/// Moves the settings of `deployment` into `values`, and leaves placeholders.
fn extract(deployment: &mut Value, values: &mut Value, mark: &str, own_arguments: usize) {
    for (name, parent) in SETTINGS {
        let Some(Value::Object(parent)) = deployment.pointer_mut(parent) else { continue };
        if let Some(value) = parent.insert(name.to_owned(), format!("{mark}{name}").into()) {
            values[name] = value;
        }
    }
    if let Some(Value::Array(all)) = deployment.pointer_mut(&format!("{POD}/containers/0/args")) {
        values["args"] = all.split_off(all.len() - own_arguments).into();
        all.push(format!("{mark}args").into());
    }
}

/// Turns a line of YAML into a line of a template.
fn fill(line: &str, mark: &str) -> String {
    let line = line.replace("{{", r#"{{ "{{" }}"#);
    let whole_value =
        line.rsplit_once(' ').and_then(|(lead, it)| Some((lead, it.strip_prefix(mark)?)));
    match whole_value {
        Some((lead, "namespace")) => format!("{lead} {{{{ .Release.Namespace | quote }}}}\n"),
        Some((lead, "args")) => {
            format!(
                "{{{{- range .Values.args }}}}\n{lead} {{{{ toString . | toJson }}}}\n{{{{- end }}}}\n"
            )
        }
        Some((lead, name)) if SETTINGS.iter().any(|(setting, _)| *setting == name) => {
            format!("{lead} {{{{ toJson .Values.{name} }}}}\n")
        }
        _ => line.replace(&format!("{mark}namespace"), "{{ .Release.Namespace }}") + "\n",
    }
}

fn guard(namespace: &str) -> String {
    format!(
        "{{{{- if ne .Release.Namespace \"{namespace}\" }}}}\n\
         {{{{- fail \"this chart's webhooks are tied to the namespace {namespace}: install it \
         there, or write the chart again with another --namespace\" }}}}\n\
         {{{{- end }}}}\n"
    )
}
