//! Reading what an operator serves.

use std::net::SocketAddr;

/// The status and body of a plain GET.
pub async fn get(address: impl Into<Option<SocketAddr>>, path: &str) -> (u16, String) {
    let server = format!("http://{}", address.into().expect("the port is open"));
    send(kube::Config::new(server.parse().unwrap()), http::Request::get(path)).await.unwrap()
}

/// The status and body of any request.
pub async fn send(
    mut server: kube::Config,
    request: http::request::Builder,
) -> anyhow::Result<(u16, String)> {
    // Or kube would read all of the system's certificates, at each turn of a polling loop.
    server.root_cert.get_or_insert_default();
    let reply = kube::Client::try_from(server)?.send(request.body(Vec::new().into())?).await?;
    let status = reply.status().as_u16();
    Ok((status, String::from_utf8(reply.into_body().collect_bytes().await?.to_vec())?))
}

/// The value of one series, given as it is written on the page.
pub fn sample(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}
