//! A server that holds `objects.yaml`, and raw requests to it.

use http_body_util::BodyExt;
use kube::client::Body;
use tokio::sync::OnceCell;
use windlass_test::{ControlPlane, eventually};
use windlass_wire::{Encoding, ListDecoder, ListMeta};

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

pub(crate) struct Server(kube::Client);

impl Server {
    pub(crate) async fn shared() -> Self {
        static LOADED: OnceCell<()> = OnceCell::const_new();
        let plane = ControlPlane::shared().await;
        let load = async || {
            apply(plane, "objects.yaml", &[]).await.unwrap();
            apply(plane, "statuses.yaml", &["--subresource=status", "--field-manager=kubelet"])
                .await
                .unwrap();
            // Its kind is served a moment after its definition was accepted.
            eventually(async || apply(plane, "custom.yaml", &[]).await).await;
        };
        LOADED.get_or_init(load).await;
        Self(plane.kube_client())
    }

    pub(crate) async fn send(&self, request: http::Request<Body>) -> Response {
        let (head, body) = self.0.send(request).await.unwrap().into_parts();
        let content_type = head.headers["content-type"].to_str().unwrap();
        let encoding = Encoding::from_content_type(content_type).expect(content_type);
        Response { code: head.status.as_u16(), encoding, body }
    }

    pub(crate) async fn get(&self, path: &str, accept: &str) -> Response {
        let request = http::Request::get(path).header("accept", accept);
        let response = self.send(request.body(Body::empty()).unwrap()).await;
        assert_eq!(Some(response.encoding), Encoding::from_content_type(accept), "{path}");
        response
    }

    pub(crate) async fn list(&self, path: &str, accept: &str) -> (Vec<Vec<u8>>, ListMeta) {
        let mut response = self.get(path, accept).await;
        assert_eq!(response.code, 200, "{path}");
        let mut decoder = ListDecoder::new(response.encoding);
        let mut items = Vec::new();
        while let Some(chunk) = response.chunk().await {
            decoder.push(chunk);
            while let Some(item) = decoder.next_item().unwrap() {
                items.push(item.to_vec());
            }
        }
        (items, decoder.finish().unwrap())
    }
}

pub(crate) struct Response {
    pub(crate) code: u16,
    pub(crate) encoding: Encoding,
    body: Body,
}

impl Response {
    pub(crate) async fn chunk(&mut self) -> Option<bytes::Bytes> {
        Some(self.body.frame().await?.unwrap().into_data().unwrap())
    }

    pub(crate) async fn bytes(self) -> bytes::Bytes {
        self.body.collect().await.unwrap().to_bytes()
    }
}

async fn apply(plane: &ControlPlane, file: &str, flags: &[&str]) -> anyhow::Result<()> {
    let path = format!("{}/tests/wire/{file}", env!("CARGO_MANIFEST_DIR"));
    let mut kubectl = plane.kubectl();
    kubectl.args(["apply", "--server-side", "--validate=false", "-f", &path]).args(flags);
    let output = kubectl.output().await?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
