//! Reading replies, and the failures in them.

use windlass_wire::Encoding;

use super::*;
use crate::ErrorKind;
use crate::transport::status_error;

async fn refusal(code: u16, content_type: &'static str, body: impl Into<Bytes>) -> Error {
    let body = body.into();
    let (config, _) =
        scripted(move |_| Some(reply(code, &[("content-type", content_type)], body.clone())));
    connect(config).failure(get("/")).await
}

#[tokio::test]
async fn a_status_is_decoded_by_its_content_type() {
    let json = r#"{"kind":"Status","message":"taken","reason":"AlreadyExists","code":409}"#;
    let message = b"\x12\x07Failure\x1a\x05taken\x22\x0dAlreadyExists\x30\x99\x03";
    let envelope =
        [b"k8s\0\x0a\x0c\x0a\x02v1\x12\x06Status\x12", &[message.len() as u8][..], message]
            .concat();
    for error in [
        refusal(409, "application/json", json).await,
        refusal(409, "application/vnd.kubernetes.protobuf", envelope).await,
        status_error(Encoding::Json, json.as_bytes()),
        status_error(Encoding::Protobuf, message),
    ] {
        assert!(error.is_already_exists() && !error.is_conflict());
        assert_eq!(error.to_string(), "taken (409 AlreadyExists)");
    }
}

#[tokio::test]
async fn a_plain_404_is_a_missing_kind() {
    let error = refusal(404, "text/plain; charset=utf-8", "404 page not found\n").await;
    assert_eq!((error.kind(), error.is_not_found()), (ErrorKind::UnknownKind, false));
}

#[tokio::test]
async fn a_body_that_is_no_status_leaves_the_code() {
    for (content_type, body) in [
        ("text/html", "<p>Authorization: Bearer hush</p>"),
        ("application/json", r#"{"code": "hush"#),
        ("application/vnd.kubernetes.protobuf", "hush"),
    ] {
        assert_eq!(refusal(502, content_type, body).await.to_string(), "502 Bad Gateway");
    }
    assert!(refusal(500, "text/plain", "x".repeat(1 << 20)).await.to_string().len() < 400);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_whose_body_never_ends_is_still_a_refusal() {
    let endless = || streaming(futures::stream::repeat(Bytes::from(vec![b'x'; 1 << 20])));
    for body in [quiet, endless] {
        let (config, _) = scripted(move |_| {
            let mut reply = body();
            *reply.status_mut() = http::StatusCode::FORBIDDEN;
            Some(reply)
        });
        let error = connect(config).failure(post("/")).await;
        assert!(error.is_forbidden() && !error.outcome_unknown());
    }
}

#[tokio::test]
async fn pieces_are_joined() {
    let pieces = ["", "one", "", "two", "three"].map(Bytes::from);
    let (config, _) = scripted(move |_| Some(streaming(futures::stream::iter(pieces.clone()))));
    assert_eq!(connect(config).text(get("/")).await, "onetwothree");
}

#[tokio::test]
async fn a_reply_that_does_not_decode_is_not_quoted() {
    let transport = connect(scripted(|_| Some(reply(200, &[], r#"["hush"]"#))).0);
    let error = transport.send(get("/")).await.unwrap().json::<Vec<u32>>().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
    assert!(!error.to_string().contains("hush"), "{error}");
}
