//! Defaulters and validators, as the API server's users meet them.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Resource};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass::Object;
use windlass::webhook::{Admission, Defaulter, Denial, FieldErrors, Operation, Verdict, Webhook};

use super::support::{Served, config_map, is_stamped, refusal, stamp};

#[tokio::test]
async fn a_defaulter_spares_what_its_type_does_not_know() {
    #[derive(Serialize, Deserialize)]
    struct SlimPod {
        spec: Spec,
    }
    #[derive(Serialize, Deserialize)]
    struct Spec {
        containers: Vec<Container>,
    }
    #[derive(Serialize, Deserialize)]
    struct Container {
        name: String,
        image: String,
    }
    async fn inject(pod: &mut SlimPod, _: &Admission) -> Verdict {
        pod.spec.containers.reverse();
        pod.spec.containers[0].image.insert_str(0, "mirror/");
        pod.spec.containers.insert(0, Container { name: "proxy".into(), image: "proxy".into() });
        Ok(())
    }
    let served =
        Served::start([Webhook::named("slim").resource("", "v1", "pods").defaulter(inject).into()])
            .await;

    let container = |name: &str| json!({"name": name, "image": name, "args": [name]});
    let pod = json!({"metadata": {"name": "a"}, "spec": {"hostname": "h", "containers": [container("one"), container("two")]}});
    let pods = Api::<Pod>::namespaced(served.plane.kube_client(), &served.namespace);
    let created =
        pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();

    let spec = created.spec.unwrap();
    let containers: Vec<_> =
        spec.containers.iter().map(|c| json!([c.name, c.image, c.args])).collect();
    assert_eq!(
        json!(containers),
        json!([["proxy", "proxy", null], ["two", "mirror/two", ["two"]], ["one", "one", ["one"]]])
    );
    assert_eq!(spec.hostname.as_deref(), Some("h"));
}

#[tokio::test]
async fn chained_defaulters_see_each_others_changes() {
    struct Append(&'static str);
    impl Defaulter<ConfigMap> for Append {
        async fn mutate(&self, map: &mut ConfigMap, _: &Admission) -> Verdict {
            *map.data.get_or_insert_default().entry("trail".into()).or_default() += self.0;
            Ok(())
        }
    }
    let first = Webhook::for_kind::<ConfigMap>().defaulter(Append("a")).defaulter(Append("b"));
    let second = Webhook::for_kind::<ConfigMap>().defaulter(Append("c"));
    let served = Served::start([first.into(), second.into()]).await;

    let created =
        served.config_maps().create(&PostParams::default(), &config_map("a", json!(null))).await;
    assert_eq!(created.unwrap().data.unwrap()["trail"], "abc");
}

#[tokio::test]
async fn field_errors_and_warnings_reach_kubectl() {
    async fn warn(_: &ConfigMap, admission: &Admission) -> Verdict {
        admission.warn("sizes are\ngoing away");
        Ok(())
    }
    async fn validate(map: &ConfigMap, _: &Admission) -> Verdict {
        let mut errors = FieldErrors::new();
        let size = &map.data.as_ref().ok_or("no data")?["size"];
        if let Err(error) = size.parse::<u8>() {
            errors.invalid("data[size]", size, error).required("data[unit]", "must go with a size");
        }
        errors.verdict()
    }
    let served = Served::start([Webhook::for_kind::<ConfigMap>()
        .validator(warn)
        .validator(validate)
        .into()])
    .await;

    let status = refusal(
        served
            .config_maps()
            .create(&PostParams::default(), &config_map("a", json!({"size": "x"})))
            .await,
    );
    assert_eq!((status.code, &*status.reason), (422, "Invalid"));
    let fields: Vec<_> =
        status.details.unwrap().causes.into_iter().map(|cause| cause.field).collect();
    assert_eq!(fields, ["data[size]", "data[unit]"]);

    let (allowed, said) = served.kubectl("create configmap a --from-literal=size=x").await;
    assert!(!allowed && said.contains("Warning: sizes are going away"), "{said}");
    assert!(
        said.contains(r#"ConfigMap "a" is invalid"#)
            && said.contains(r#"data[size]: Invalid value: "x""#),
        "{said}"
    );
    let (allowed, said) = served.kubectl("create configmap a --from-literal=size=1").await;
    assert!(allowed && said.contains("Warning: sizes are going away"), "{said}");
}

#[tokio::test]
async fn a_validator_knows_the_user_the_operation_and_the_old_object() {
    async fn report(map: &ConfigMap, admission: &Admission) -> Verdict {
        let value = |map: &ConfigMap| map.data.as_ref().map(|data| data["v"].clone());
        let old = admission.old_object()?.as_ref().and_then(value);
        let (user, operation) = (admission.username(), admission.operation());
        Err(Denial::forbidden(format!(
            "{user} {operation:?} {} {old:?} {:?}",
            admission.name(),
            value(map)
        )))
    }
    let webhook =
        Webhook::for_kind::<ConfigMap>().operations([Operation::Update, Operation::Delete]);
    let served = Served::start([webhook.validator(report).into()]).await;
    let (api, params) = (served.config_maps(), PostParams::default());
    api.create(&params, &config_map("a", json!({"v": "1"}))).await.unwrap();

    let update = refusal(api.replace("a", &params, &config_map("a", json!({"v": "2"}))).await);
    assert!(
        update.code == 403 && update.message.ends_with(r#"admin Update a Some("1") Some("2")"#),
        "{update}"
    );
    let delete = refusal(api.delete("a", &Default::default()).await);
    assert!(delete.message.ends_with(r#"admin Delete a Some("1") Some("1")"#), "{delete}");
}

#[tokio::test]
async fn the_clients_writes_are_dry_runs_in_a_dry_run() {
    async fn shadow(map: &ConfigMap, admission: &Admission) -> Verdict {
        let mut secret = Secret::default();
        (secret.metadata.name, secret.metadata.namespace) =
            (Some(map.name().into()), Some(admission.namespace().into()));
        admission.client().create(&secret).await?;
        Ok(())
    }
    let served = Served::start([Webhook::for_kind::<ConfigMap>()
        .has_side_effects()
        .validator(shadow)
        .into()])
    .await;

    assert!(served.kubectl("create configmap a --dry-run=server").await.0);
    assert!(!served.kubectl("get secret a").await.0);
    assert!(served.kubectl("create configmap a").await.0);
    assert!(served.kubectl("get secret a").await.0);

    // The status of the client's error is passed on.
    let again = served
        .config_maps()
        .replace("a", &PostParams::default(), &config_map("a", json!({"v": "1"})))
        .await;
    assert_eq!(refusal(again).reason, "AlreadyExists");
}

#[tokio::test]
async fn one_dynamic_handler_serves_several_kinds() {
    async fn label(object: &mut DynamicObject, admission: &Admission) -> Verdict {
        let value = format!("{}-{}", admission.kind(), admission.resource());
        object.meta_mut().labels.get_or_insert_default().insert("a.example/seen".into(), value);
        Ok(())
    }
    let webhook =
        Webhook::named("any").resource("", "v1", "configmaps").resource("", "*", "secrets");
    let served = Served::start([webhook.defaulter(label).into()]).await;

    for (kind, expected) in
        [("configmap", "ConfigMap-configmaps"), ("secret generic", "Secret-secrets")]
    {
        let (_, said) =
            served.kubectl(&format!("create {kind} a -o jsonpath={{.metadata.labels}}")).await;
        assert_eq!(said, format!(r#"{{"a.example/seen":"{expected}"}}"#));
    }
}

#[tokio::test]
async fn a_panic_fails_one_request_and_is_counted() {
    async fn validate(map: &ConfigMap, _: &Admission) -> Verdict {
        assert!(map.name() != "bad", "boom");
        Ok(())
    }
    let served = Served::start([Webhook::for_kind::<ConfigMap>().validator(validate).into()]).await;
    let (api, params) = (served.config_maps(), PostParams::default());

    let status = refusal(api.create(&params, &config_map("bad", json!({}))).await);
    assert!(status.code == 500 && status.message.ends_with("panic: boom [recovered]"), "{status}");
    api.create(&params, &config_map("good", json!({}))).await.unwrap();

    let (page, path) = (served.server.metrics().render(), r#"webhook="/validate--v1-configmap""#);
    for line in [
        "controller_runtime_webhook_panics_total 1".to_owned(),
        format!(r#"controller_runtime_webhook_requests_total{{code="200",{path}}} 2"#),
        format!(r#"controller_runtime_webhook_requests_total{{code="500",{path}}} 0"#),
        format!("controller_runtime_webhook_requests_in_flight{{{path}}} 0"),
        format!("controller_runtime_webhook_latency_seconds_count{{{path}}} 2"),
        format!(r#"windlass_webhook_verdicts_total{{verdict="error",{path}}} 1"#),
    ] {
        assert!(page.lines().any(|found| found == line), "no {line} in {page}");
    }
}

#[tokio::test]
async fn configurations_from_yaml_are_pointed_at_the_local_server() {
    let served = Served::uninstalled([]).await;
    served.server.add(Webhook::for_kind::<ConfigMap>().defaulter(stamp)).unwrap();

    let file = served.local.cert_dir().join("manifests.yaml");
    let manifest = "
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: from-yaml}
webhooks:
- name: stamp.example.com
  clientConfig:
    service: {name: webhook-service, namespace: system, path: /mutate--v1-configmap}
  rules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  admissionReviewVersions: [v1beta1]
  sideEffects: None
";
    std::fs::write(&file, manifest).unwrap();
    served.local.install_from(&file).await;
    is_stamped(&served.config_maps()).await.unwrap();
}
