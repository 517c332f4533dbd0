/// How a response is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// `application/json`, which every kind has.
    Json,
    /// `application/vnd.kubernetes.protobuf`, which built-in kinds and bare metadata have.
    Protobuf,
}

impl Encoding {
    /// The encoding that a `Content-Type` header names, whatever its parameters.
    pub fn from_content_type(content_type: &str) -> Option<Self> {
        let media_type = content_type.split(';').next()?.trim();
        if media_type.eq_ignore_ascii_case("application/json") {
            Some(Self::Json)
        } else if media_type.eq_ignore_ascii_case("application/vnd.kubernetes.protobuf") {
            Some(Self::Protobuf)
        } else {
            None
        }
    }
}
