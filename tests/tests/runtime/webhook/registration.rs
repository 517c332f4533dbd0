//! What a server accepts, and how it describes it to the API server.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use windlass::webhook::{
    Admission, Conversion, Destination, Endpoint, FailurePolicy, Operation, Verdict, Webhook,
};

use super::support::{offline, stamp};
use super::versions::{conversion, v1, v2};

async fn allow<K>(_: &K, _: &Admission) -> Verdict {
    Ok(())
}

#[test]
fn webhooks_describe_themselves() {
    let settings = || {
        Webhook::for_kind::<Deployment>()
            .failure_policy(FailurePolicy::Ignore)
            .timeout(Duration::from_secs(3))
    };
    let server = offline(settings().validator(allow));
    server.add(settings().operations([Operation::Delete]).validator(allow)).unwrap();
    server.add(conversion()).unwrap();

    let registration = server.registration(&Destination::service("system", "hooks")).unwrap();
    assert_eq!(registration.mutating, []);
    let expected = json!([{
        "name": "validate-apps-v1-deployment.test.webhook",
        "clientConfig": {"service": {"namespace": "system", "name": "hooks", "path": "/validate-apps-v1-deployment"}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE", "DELETE"]}],
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "timeoutSeconds": 3,
    }]);
    assert_eq!(json!(registration.validating[0].webhooks), expected);

    let spec = json!(registration.definitions[0].spec);
    let stored: Vec<_> =
        spec["versions"].as_array().unwrap().iter().filter(|v| v["storage"] == true).collect();
    assert_eq!((stored.len(), &stored[0]["name"]), (1, &json!("v1")));
    assert_eq!(spec["conversion"]["webhook"]["clientConfig"]["service"]["path"], "/convert");
}

#[test]
fn conditions_and_reinvocation_reach_the_configuration() {
    let webhook = Webhook::for_kind::<ConfigMap>().match_condition("named", "has(object.data)");
    let server = offline(webhook.reinvoke().defaulter(stamp));
    let registration = server.registration(&Destination::service("system", "hooks")).unwrap();
    let webhook = json!(registration.mutating[0].webhooks)[0].take();
    let conditions = json!([{"name": "named", "expression": "has(object.data)"}]);
    assert_eq!(webhook["matchConditions"], conditions);
    assert_eq!(webhook["reinvocationPolicy"], "IfNeeded");
}

#[test]
fn what_could_never_be_called_is_refused_and_adds_nothing() {
    let maps = Webhook::for_kind::<ConfigMap>;
    let server = offline(maps().validator(allow));
    server.add(conversion()).unwrap();
    let described = || server.registration(&Destination::url("https://localhost")).unwrap();
    let before = described();

    let cases: [(Endpoint, &str); 10] = [
        (maps().into(), "needs a defaulter or a validator"),
        (
            maps().defaulter(stamp).validator(allow).exact_version().into(),
            "other resources or settings",
        ),
        (maps().defaulter(stamp).defaulter_path("/convert").into(), "taken"),
        (maps().defaulter(stamp).defaulter_path("/a b").into(), "letters, digits"),
        (maps().defaulter(stamp).operations([Operation::Delete]).into(), "does not see deletes"),
        (maps().defaulter(stamp).timeout(Duration::from_secs(31)).into(), "1 to 30"),
        (maps().defaulter(stamp).object_selector("a in").into(), "a in"),
        (Webhook::named("x").defaulter(stamp).into(), "no resource"),
        (conversion().into(), "has a conversion already"),
        (
            Conversion::hub::<v1::Timer>().spoke::<v2::Timer>().spoke::<v2::Timer>().into(),
            "v2 twice",
        ),
    ];
    for (endpoint, cause) in cases {
        let error = server.add(endpoint).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(described(), before);
}

#[test]
fn what_the_api_server_would_refuse_is_not_registered() {
    let at = |path| Webhook::for_kind::<ConfigMap>().validator_path(path).validator(allow);
    let (service, url) = (Destination::service("system", "hooks"), Destination::url("https://a"));
    let server = offline(at("/map_policy"));
    let refusal = |to| server.registration(to).unwrap_err().to_string();
    assert!(refusal(&service).contains("refuses the path /map_policy"));
    server.registration(&url).unwrap();

    server.add(at("/map/policy")).unwrap();
    assert!(refusal(&url).contains("would both be called map-policy.test.webhook"));
}
