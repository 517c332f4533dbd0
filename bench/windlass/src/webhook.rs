//! A defaulter that labels a Pod and gives each of its containers one more variable, and the
//! conversion of Routers.

use anyhow::Result;
use bench_common::{Report, Router, serve, v2};
use k8s_openapi::api::core::v1::{EnvVar, Pod};
use windlass::prelude::*;
use windlass::webhook::ServerConfig;

/// The server that `PORT:FOLDER` describes.
pub(crate) fn server(argument: &str) -> ServerConfig {
    let (port, folder) = argument.split_once(':').unwrap_or_default();
    ServerConfig::new().address(format!("127.0.0.1:{port}")).cert_dir(folder)
}

pub(crate) async fn run(manager: &Manager) -> Result<()> {
    manager.add(Webhook::for_kind::<Pod>().defaulter(inject))?;
    serve(async |_, _| Ok(Report::default())).await
}

pub(crate) async fn convert(manager: &Manager) -> Result<()> {
    manager.add(Conversion::hub::<Router>().spoke::<v2::Router>())?;
    serve(async |_, _| Ok(Report::default())).await
}

async fn inject(pod: &mut Pod, _: &Admission) -> Verdict {
    let labels = pod.metadata.labels.get_or_insert_default();
    labels.insert("bench.example.com/injected".into(), "true".into());
    for container in pod.spec.iter_mut().flat_map(|spec| &mut spec.containers) {
        let value = Some(container.name.clone());
        container.env.get_or_insert_default().push(EnvVar {
            name: "TRACE_SERVICE".into(),
            value,
            value_from: None,
        });
    }
    Ok(())
}
