//! A kind in three versions. Its schema keeps any field inside a step, but its types do not.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass::webhook::Conversion;

pub(crate) fn conversion() -> Conversion<v1::Timer> {
    Conversion::hub().spoke::<v2::Timer>().spoke::<v3::Timer>()
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub(crate) struct Step {
    name: String,
    #[schemars(skip)]
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    values: serde_json::Value,
    retries: Option<i32>,
}

pub(crate) mod v1 {
    use super::*;

    #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "webhook.example.com", version = "v1", kind = "Timer", namespaced)]
    pub(crate) struct Spec {
        pub(crate) seconds: i64,
        #[serde(default)]
        pub(crate) repeat: bool,
        pub(crate) steps: Vec<Step>,
    }
}

/// Counts in minutes, and has no default for `repeat`. Its conversions copy no metadata.
pub(crate) mod v2 {
    use super::*;

    #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "webhook.example.com", version = "v2", kind = "Timer", namespaced)]
    pub(crate) struct Spec {
        pub(crate) minutes: i64,
        repeat: bool,
        steps: Vec<Step>,
    }

    impl TryFrom<v1::Timer> for Timer {
        type Error = &'static str;

        fn try_from(timer: v1::Timer) -> Result<Self, Self::Error> {
            let v1::Spec { seconds, repeat, steps } = timer.spec;
            assert!(seconds >= 0, "a secret about negative time");
            if seconds % 60 != 0 {
                return Err("not whole minutes");
            }
            Ok(Self::new("", Spec { minutes: seconds / 60, repeat, steps }))
        }
    }

    impl From<Timer> for v1::Timer {
        fn from(timer: Timer) -> Self {
            let Spec { minutes, repeat, steps } = timer.spec;
            Self::new("", v1::Spec { seconds: minutes * 60, repeat, steps })
        }
    }
}

/// Moves the steps, and keeps `repeat` in an annotation. It also rounds `seconds` down to tens.
pub(crate) mod v3 {
    use kube::ResourceExt;

    use super::*;

    #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "webhook.example.com", version = "v3", kind = "Timer", namespaced)]
    pub(crate) struct Spec {
        tens: i64,
        plan: Plan,
    }

    #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
    pub(crate) struct Plan {
        actions: Vec<Step>,
    }

    impl From<v1::Timer> for Timer {
        fn from(v1::Timer { metadata, spec }: v1::Timer) -> Self {
            let mut timer = Self {
                metadata,
                spec: Spec { tens: spec.seconds / 10, plan: Plan { actions: spec.steps } },
            };
            if spec.repeat {
                timer.annotations_mut().insert("repeat".into(), "yes".into());
            }
            timer
        }
    }

    impl From<Timer> for v1::Timer {
        fn from(mut timer: Timer) -> Self {
            let repeat = timer.annotations_mut().remove("repeat").is_some();
            let Timer { metadata, spec } = timer;
            Self {
                metadata,
                spec: v1::Spec { seconds: spec.tens * 10, repeat, steps: spec.plan.actions },
            }
        }
    }
}

/// Another kind, whose definition can point at another server.
pub(crate) mod bell {
    use super::*;

    pub(crate) mod v1 {
        use super::*;

        #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[kube(group = "webhook.example.com", version = "v1", kind = "Bell", namespaced)]
        pub(crate) struct Spec {}
    }

    pub(crate) mod v2 {
        use super::*;

        #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[kube(group = "webhook.example.com", version = "v2", kind = "Bell", namespaced)]
        pub(crate) struct Spec {}
    }

    impl From<v1::Bell> for v2::Bell {
        fn from(_: v1::Bell) -> Self {
            Self::new("", v2::Spec {})
        }
    }

    impl From<v2::Bell> for v1::Bell {
        fn from(_: v2::Bell) -> Self {
            Self::new("", v1::Spec {})
        }
    }
}
