//! What the behaviour tests share.

#[cfg(doctest)]
#[doc = include_str!("../../docs/webhooks.md")]
mod webhooks {}
