//! The `widget` binary under the role in its own manifests.

use windlass_test::ControlPlane;

#[tokio::test]
async fn its_role_is_enough_for_a_widgets_whole_life() -> windlass_test::Result<()> {
    // OpenShift has this plugin on. It makes an owner reference take a right of its own.
    let strict = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement";
    let plane = ControlPlane::builder().api_server_flag(strict).start().await?;
    let operator = plane.deploy(env!("CARGO_BIN_EXE_widget")).start().await?;
    let life = async {
        for command in [
            "apply -f sample.yaml",
            "wait widget/sample --for=jsonpath={.status.replicas}=3 --timeout=60s",
            "scale widget/sample --replicas=1",
            "wait widget/sample --for=jsonpath={.status.replicas}=1 --timeout=60s",
            "delete widget/sample --timeout=60s",
        ] {
            let status = plane.kubectl().args(command.split(' ')).status().await.unwrap();
            assert!(status.success(), "kubectl {command}");
        }
    };
    operator.prove(life).await
}
