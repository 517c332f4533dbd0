//! Turns what a defaulter did to its Rust value into a patch of the request's JSON.

use super::handler::Changes;
use crate::merge;
use crate::webhook::Denial;

/// The patch that makes to `sent` the change from `before` to `after`, which are what the
/// defaulter's type serialised to.
pub(super) fn of_change(sent: &str, before: &[u8], after: &[u8]) -> Changes {
    if before == after {
        return Ok(Vec::new());
    }
    let [sent, before, after] = merge::parse_changed([sent.as_bytes(), before, after])
        .map_err(|error| Denial::bad_request(format!("cannot patch the object: {error}")))?;
    Ok(merge::json_patch(&sent, &merge::carry_over(&sent, &before, &after)))
}
