//! The headers that say who sends a request, and on whose behalf.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Result;
use crate::transport::config::{Profile, given};
use crate::transport::misconfigured;

/// The server percent-decodes the key of an `Impersonate-Extra-` header.
const ESCAPED_IN_KEY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) fn assemble(profile: &Profile, authorization: Option<String>) -> Result<HeaderMap> {
    let mut headers = profile.headers.clone();
    let mut add = |name: &str, value: &str| -> Result<()> {
        let (Ok(name), Ok(mut value)) =
            (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
        else {
            return Err(misconfigured(format!(
                "the value for the {name} header holds a control character"
            )));
        };
        value.set_sensitive(name == http::header::AUTHORIZATION);
        headers.append(name, value);
        Ok(())
    };

    let user = &profile.user;
    if let Some(authorization) = authorization {
        add("authorization", &authorization)?;
    }
    if let Some(name) = given(&user.as_user) {
        add("impersonate-user", name)?;
    }
    if let Some(uid) = given(&user.as_uid) {
        add("impersonate-uid", uid)?;
    }
    for group in user.as_groups.iter().flatten() {
        add("impersonate-group", group)?;
    }
    for (key, values) in user.as_user_extra.iter().flatten() {
        let name = format!("impersonate-extra-{}", utf8_percent_encode(key, ESCAPED_IN_KEY));
        for value in values.iter().flatten() {
            add(&name, value)?;
        }
    }
    Ok(headers)
}
