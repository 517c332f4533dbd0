//! The binary under the role in its own manifests, with the certificate that it makes itself.

use std::time::Duration;

use cronjob::{v1, v2};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use windlass::prelude::*;
use windlass_test::{ControlPlane, eventually};

#[tokio::test]
async fn its_role_is_enough_to_admit_convert_and_schedule() -> windlass_test::Result<()> {
    let plane = ControlPlane::builder().start().await?;
    let operator = plane.deploy(env!("CARGO_BIN_EXE_cronjob")).start().await?;
    let client = Client::new(plane.config()).namespaced("default");
    let life = async {
        let applied = plane.kubectl().args(["apply", "-f", "samples/v2.yaml"]).status().await;
        assert!(applied.unwrap().success());
        let report = client.get::<v1::CronJob>("weekday-report").await.unwrap().unwrap();
        assert_eq!(report.spec.schedule, "30 6 * * MON-FRI");
        let spoke = client.get::<v2::CronJob>("weekday-report").await.unwrap().unwrap();
        assert_eq!(spoke.spec.policy.successful_jobs_history_limit, Some(3));

        // A tick that it has missed is due at once.
        let long_ago = Some(Time(Timestamp::now() - Duration::from_hours(24 * 7)));
        eventually(async || {
            let missed = |status: &mut cronjob::CronJobStatus| {
                status.last_schedule_time = long_ago.clone();
            };
            client.edit_status(&report, missed).await.unwrap();
            !client.list::<Job>(Query::all()).await.unwrap().is_empty()
        })
        .await;
    };
    operator.prove(life).await
}
