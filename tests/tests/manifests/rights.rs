//! The generated role has what the operator needs, and no more.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};
use windlass::Client;
use windlass_test::{ControlPlane, DeployBuilder, eventually};

use crate::support::{SPECIMEN, find, manifests, run, specimen};

/// Each rule as `namespace resource[names]: verbs`, with `*` for the whole cluster.
fn rules(command_line: &str) -> Vec<String> {
    let words = |list: &Value| {
        let words = list.as_array().into_iter().flatten().map(|word| word.as_str().unwrap());
        Vec::from_iter(words).join(" ")
    };
    let mut lines = Vec::new();
    for role in manifests(command_line) {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in role["rules"].as_array().into_iter().flatten() {
            let [resources, names, verbs] =
                ["resources", "resourceNames", "verbs"].map(|field| words(&rule[field]));
            lines.push(format!("{namespace} {resources}[{names}]: {verbs}"));
        }
    }
    lines
}

fn deploy<'a>(plane: &'a ControlPlane, name: &str, with: &str) -> DeployBuilder<'a> {
    plane.deploy(SPECIMEN).own_flag(format!("--name={name}")).own_flag(format!("--with={with}"))
}

#[test]
fn a_namespaced_operator_gets_nothing_outside_its_namespace() {
    let expected = [
        "team leases[]: create",
        "team leases[specimen]: get update watch",
        "team events[]: create patch",
        "team gadgets[]: get list watch",
        "team gadgets/status[]: patch",
    ];
    assert_eq!(rules("manifests --namespaced -n team"), expected);
}

#[test]
fn sharded_replicas_get_the_flag_and_may_manage_the_leases_of_their_namespace() {
    let is_sharded = |command_line: &str| {
        let objects = manifests(command_line);
        let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
        pod["containers"][0]["args"].as_array().unwrap().contains(&json!("--sharded"))
    };
    let plain = "manifests -n team";
    assert!(!is_sharded(plain));

    for flag in ["--sharded", "--arg=--sharded"] {
        let command_line = format!("{plain} {flag}");
        assert!(is_sharded(&command_line), "{flag}");
        let mut rules = rules(&command_line);
        rules.retain(|rule| rule.contains("leases"));
        let expected =
            ["team leases[]: create delete list update", "team leases[specimen]: get watch"];
        assert_eq!(rules, expected, "{flag}");
    }
}

#[test]
fn rights_follow_the_settings_of_the_cache_and_the_election() {
    let command_line = "--with=settings manifests --metrics=off -n own";
    let expected = [
        "* configmaps[]: create",
        "* nodes[]: get list patch watch",
        "* services[]: get list watch",
        "* regions[]: create",
        "own pods[]: delete",
        "locks leases[]: create",
        "locks leases[old-id]: get update watch",
        "locks events[]: create patch",
        "shop secrets[]: get list watch",
        "shop events[]: create patch",
        "shop gadgets[]: get list watch",
        "shop gadgets/status[]: patch",
    ];
    assert_eq!(rules(command_line), expected);
    let objects = manifests(command_line);
    let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["terminationGracePeriodSeconds"], 95);
}

#[test]
fn a_dynamic_kind_needs_its_plural() {
    let complaint = specimen(["--with=dynamic-watch", "manifests"]).unwrap_err();
    assert!(complaint.contains("plural of Issuer.cert-manager.io is unknown"), "{complaint}");

    let rules = rules("--with=dynamic-watch,dynamic-plural manifests");
    for rule in
        ["* issuers[]: create delete get list patch watch", "* gadgets/finalizers[]: update"]
    {
        assert!(rules.iter().any(|it| it == rule), "{rules:#?}");
    }
}

#[tokio::test]
async fn each_permission_is_enough_for_the_method_of_its_name() {
    let plane = ControlPlane::shared().await;
    for name in ["read", "edit", "replace", "delete"] {
        run(plane.kubectl(), &format!("create configmap {name}"), "").await.unwrap();
    }
    let client = Client::new(plane.config());
    let last_call = eventually(async || {
        let service = json!(client.get::<Service>(("default", "kubernetes")).await.unwrap());
        service["status"]["conditions"][0]["type"] == "Seen"
    });
    let operator = deploy(plane, "caller", "calls,permissions").start().await.unwrap();
    operator.prove(last_call.into_future()).await.unwrap();
}

#[tokio::test]
async fn a_missing_right_fails_the_test_and_is_named() {
    let proof = async {
        let operator = deploy(ControlPlane::shared().await, "forgetful", "calls").start().await?;
        operator.prove(std::future::pending::<()>()).await
    };
    let error = proof.await.unwrap_err().to_string();
    assert!(error.contains("forbidden to get configmaps default/get"), "{error}");
    assert!(error.contains(r#"cannot get resource "configmaps""#), "{error}");
}

#[tokio::test]
async fn handing_out_a_built_in_role_takes_the_right_to_bind_it() {
    let proof = async {
        let operator = deploy(ControlPlane::shared().await, "generous", "binds").start().await?;
        operator.prove(tokio::time::sleep(Duration::from_secs(60))).await
    };
    let error = proof.await.unwrap_err().to_string();
    assert!(
        error.contains("forbidden to create rolebindings") && error.contains("`bind`"),
        "{error}"
    );
    // `admin` has this only by way of `edit` and `view`.
    assert!(error.contains(r#"Resources:["pods/log"]"#), "{error}");
}

#[tokio::test]
async fn a_refusal_that_no_right_would_prevent_does_not_fail_the_proof() {
    let plane = ControlPlane::shared().await;
    for command in ["create namespace closing", "delete namespace closing --wait=false"] {
        run(plane.kubectl(), command, "").await.unwrap();
    }
    let operator = deploy(plane, "trespasser", "trespasses").start().await.unwrap();
    eventually(async || operator.log().contains("refused twice")).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_webhook_for_pods_is_trusted_at_once_and_lets_its_own_pods_start() {
    let plane = ControlPlane::shared().await;
    let pod = "run web --image=web --labels=guard=1 --dry-run=server -n";
    // The second run finds the Secret and the configuration of the first.
    for _ in 0..2 {
        let operator = deploy(plane, "guard", "pod-webhook").start().await.unwrap();
        let refusal = run(plane.kubectl(), &format!("{pod} default"), "").await.unwrap_err();
        assert!(refusal.contains("not here"), "{refusal}");
        run(plane.kubectl(), &format!("{pod} guard-system"), "").await.unwrap();
        operator.stop().await.unwrap();
    }
}

#[tokio::test]
async fn in_one_namespace_webhooks_let_only_the_operator_itself_through() {
    let plane = ControlPlane::shared().await;
    let strict = deploy(plane, "strict", "strict-webhooks").flag("--namespaced");
    let operator = strict.start().await.unwrap();
    let create = async |what: &str| {
        run(plane.kubectl(), &format!("-n strict-system {what} --dry-run=server"), "").await
    };
    for refused in [
        "run web --image=web --labels=app.kubernetes.io/name=strict",
        "create secret generic other",
    ] {
        let refusal = create(refused).await.unwrap_err();
        assert!(refusal.contains("not here"), "{refusal}");
    }
    create(r#"run own --image=own --overrides={"spec":{"serviceAccountName":"strict"}}"#)
        .await
        .unwrap();
    create("run web --image=web -n default").await.unwrap();
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn the_reader_role_gets_every_metric_of_the_dashboard() {
    let plane = ControlPlane::shared().await;
    let operator = deploy(plane, "scraped", "pod-webhook").start().await.unwrap();
    let kubectl = async |arguments: &str, input: &str| run(plane.kubectl(), arguments, input).await;
    let gadget = json!({
        "apiVersion": "manifests.example.com/v1", "kind": "Gadget",
        "metadata": {"name": "scraped"}, "spec": {},
    });
    kubectl("create -f -", &gadget.to_string()).await.unwrap();
    kubectl("create serviceaccount prometheus", "").await.unwrap();
    let token = kubectl("create token prometheus", "").await.unwrap();
    let scrape = format!(
        "--kubeconfig=/dev/null --insecure-skip-tls-verify --server=https://{} --token={} get --raw /metrics",
        operator.metrics_address().unwrap(),
        token.trim(),
    );
    let binding = "create clusterrolebinding scrape --clusterrole=scraped-metrics-reader \
                   --serviceaccount=default:prometheus";
    kubectl(binding, "").await.unwrap();

    let objects = manifests("manifests --dashboard");
    let dashboard = find(&objects, "ConfigMap")["data"]["specimen.json"].as_str().unwrap();
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let all_there = eventually(async || {
        let metrics = kubectl(&scrape, "").await.unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            let query = panel["targets"][0]["expr"].as_str().unwrap();
            let metric = query.split('{').next().unwrap().rsplit('(').next().unwrap();
            assert!(metrics.lines().any(|line| line.starts_with(metric)), "no {metric}");
        }
    });
    operator.prove(all_there.into_future()).await.unwrap();
}

#[test]
fn webhooks_that_would_never_get_their_ca_are_refused() {
    let arguments = ["--with=pod-webhook,other-configuration", "manifests"];
    let complaint = crate::support::specimen(arguments).unwrap_err();
    assert!(complaint.contains(r#"add `.configuration("specimen")`"#), "{complaint}");
}

#[test]
fn a_right_can_cover_every_kind() {
    let rules = rules("--with=any-kind manifests");
    assert!(rules.iter().any(|rule| rule == "* *[]: get"), "{rules:#?}");
}
