//! The forms of name that Kubernetes accepts.

/// A name fit for a namespace.
pub(crate) fn is_label(name: &str) -> bool {
    name.len() <= 63 && is_segment(name)
}

/// A name fit for most other objects.
pub(crate) fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_segment)
}

/// What a label's value may be, which includes nothing at all.
pub(crate) fn is_label_value(text: &str) -> bool {
    let letter = |c: char| c.is_ascii_alphanumeric();
    let is_word = text.starts_with(letter)
        && text.ends_with(letter)
        && text.chars().all(|c| letter(c) || "-_.".contains(c));
    text.is_empty() || text.len() <= 63 && is_word
}

fn is_segment(segment: &str) -> bool {
    !segment.is_empty()
        && !segment.starts_with('-')
        && !segment.ends_with('-')
        && segment.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
