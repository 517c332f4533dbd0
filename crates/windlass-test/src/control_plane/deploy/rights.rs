//! Tells a missing right from the other causes of a 403.

use std::collections::BTreeSet;

use crate::LoggedRequest;
use crate::error::{Error, Result};

/// What the server says when no role would have helped. The list is of these, and not of the
/// others, because a missing right has many wordings, one of them empty.
const OTHER_CAUSES: [&str; 7] = [
    "denied the request",             // a webhook
    "' denied request: ",             // a ValidatingAdmissionPolicy
    "because it is being terminated", // the namespace
    "custom resource definition is terminating",
    "exceeded quota: ",
    "failed quota: ",
    "violates PodSecurity",
];

const ESCALATION: &str = "attempting to grant RBAC permissions";

/// Fails if any of `requests` was refused for want of a right.
pub(super) fn check(requests: impl Iterator<Item = LoggedRequest>) -> Result<()> {
    let complaints: BTreeSet<_> = requests.filter_map(|request| complaint(&request)).collect();
    if complaints.is_empty() {
        return Ok(());
    }
    Err(Error::new(Vec::from_iter(complaints).join("\n")))
}

fn complaint(request: &LoggedRequest) -> Option<String> {
    let message = request.refusal()?;
    if OTHER_CAUSES.iter().any(|cause| message.contains(cause)) {
        return None;
    }
    let advice = if message.contains(ESCALATION) {
        "To grant rights that it lacks, it needs the verb `bind` on the role that it binds, or \
         `escalate` on one that it writes:"
    } else {
        "If its role lacks the right,"
    };
    Some(format!(
        "the operator was forbidden to {}. {advice} declare a `Permission` with the controller's \
         `needs`. The server said: {message}",
        request.summary()
    ))
}
