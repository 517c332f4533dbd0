//! The `deployment-logger` binary under the role in its own manifests.

use windlass_test::{ControlPlane, eventually};

#[tokio::test]
async fn it_logs_with_the_right_to_read_and_no_more() -> windlass_test::Result<()> {
    let plane = ControlPlane::builder().start().await?;
    let operator = plane.deploy(env!("CARGO_BIN_EXE_deployment-logger")).start().await?;

    // Its own Deployment is one to log.
    let line = "deployment-logger-system/deployment-logger has 0 ready replicas";
    eventually(async || operator.log().contains(line)).await;
    let account = plane.service_account(operator.namespace(), "deployment-logger").await;
    for question in ["patch deployments", "patch deployments --subresource=status", "get secrets"] {
        let mut kubectl = account.kubectl();
        let answer = kubectl.args(["auth", "can-i"]).args(question.split(' ')).output().await;
        assert_eq!(answer.unwrap().stdout, b"no\n", "{question}");
    }
    operator.stop().await
}
