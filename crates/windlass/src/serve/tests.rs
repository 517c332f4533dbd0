//! The listener on real sockets.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use http::{StatusCode, Version};
use http_body_util::Empty;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::{Listener, Pem, Tls, text};

type Identity = CertifiedKey<KeyPair>;

fn identity() -> Identity {
    rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap()
}

fn from_files(folder: &Path, identity: &Identity) -> Tls {
    let (certificate, key) = (folder.join("tls.crt"), folder.join("tls.key"));
    fs::write(&certificate, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    Tls::new(Pem::File(certificate), Pem::File(key)).unwrap()
}

fn start(tls: &Tls) -> SocketAddr {
    let listener = Listener::bind("127.0.0.1:0").unwrap().tls(tls.clone());
    let address = listener.local_addr();
    tokio::spawn(listener.serve(|_| async { text(StatusCode::OK, "") }, CancellationToken::new()));
    address
}

/// Makes one request, trusting only `server`, and returns the protocol that was agreed.
async fn get(
    address: SocketAddr,
    server: &Identity,
    client: Option<&Identity>,
) -> anyhow::Result<Version> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(server.cert.der().clone())?;
    let config = rustls::ClientConfig::builder_with_provider(crate::crypto::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let mut config = match client {
        Some(client) => config.with_client_auth_cert(
            vec![client.cert.der().clone()],
            PrivateKeyDer::Pkcs8(client.signing_key.serialize_der().into()),
        )?,
        None => config.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let stream = tokio_rustls::TlsConnector::from(Arc::new(config))
        .connect("localhost".try_into()?, TcpStream::connect(address).await?)
        .await?;
    let request = http::Request::get("https://localhost/").body(Empty::<bytes::Bytes>::new())?;
    let response = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
                .await?;
        tokio::spawn(connection);
        sender.send_request(request).await?
    } else {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await?
    };
    Ok(response.version())
}

#[test]
fn addresses_take_the_forms_of_go() {
    let named = Listener::bind("localhost:0").unwrap();
    assert_eq!(named.local_addr().ip().to_string(), "127.0.0.1");
    assert!(Listener::bind(":0").unwrap().local_addr().ip().is_unspecified());

    let taken = Listener::bind(&named.local_addr().to_string()).err().unwrap();
    assert_eq!(taken.kind(), io::ErrorKind::AddrInUse);
    for (address, reason) in [("8081", "HOST:PORT"), (":70000", "65535"), (":http", "65535")] {
        let error = Listener::bind(address).err().unwrap().to_string();
        assert!(error.contains(address) && error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn http2_is_offered_unless_switched_off() {
    let (folder, server) = (tempfile::tempdir().unwrap(), identity());
    for (offer, expected) in [(true, Version::HTTP_2), (false, Version::HTTP_11)] {
        let address = start(&from_files(folder.path(), &server).http2(offer));
        assert_eq!(get(address, &server, None).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_half_written_pair_keeps_the_last_good_one_until_it_is_whole() {
    let (folder, old, new) = (tempfile::tempdir().unwrap(), identity(), identity());
    let tls = from_files(folder.path(), &old);
    let address = start(&tls);

    let pem = new.cert.pem();
    for (written, reason) in
        [("", "found no PEM"), (&pem[..200], "cut short"), (&pem, "is not that of")]
    {
        fs::write(folder.path().join("tls.crt"), written).unwrap();
        let error = tls.reload().unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("tls.crt"), "{error}");
        get(address, &old, None).await.unwrap();
    }

    let as_notepad_saves_it =
        format!("\u{feff}{}", new.signing_key.serialize_pem().replace('\n', "\r\n"));
    fs::write(folder.path().join("tls.key"), as_notepad_saves_it).unwrap();
    let reloaded = async {
        while get(address, &new, None).await.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), reloaded).await.unwrap();
}

#[tokio::test]
async fn a_client_ca_admits_only_its_own_and_reloads() {
    let (folder, server) = (tempfile::tempdir().unwrap(), identity());
    let (first, second, ca) = (identity(), identity(), folder.path().join("ca.crt"));
    fs::write(&ca, first.cert.pem()).unwrap();
    let tls = from_files(folder.path(), &server).client_ca(Pem::File(ca.clone())).unwrap();
    let address = start(&tls);
    get(address, &server, Some(&first)).await.unwrap();
    get(address, &server, Some(&second)).await.unwrap_err();

    fs::write(&ca, "").unwrap();
    tls.reload().unwrap_err();
    get(address, &server, None).await.unwrap_err();

    fs::write(&ca, second.cert.pem()).unwrap();
    tls.reload().unwrap();
    get(address, &server, Some(&first)).await.unwrap_err();
    get(address, &server, Some(&second)).await.unwrap();
}

#[test]
fn a_self_signed_certificate_is_usable() {
    assert!(Tls::self_signed().unwrap().acceptor().is_ok());
    assert!(Tls::without_certificate().acceptor().is_err());
}
