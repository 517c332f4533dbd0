//! Webhooks, called by a real API server where one can make the call.

mod admission;
mod authentication;
mod certificates;
mod conversion;
mod lifecycle;
mod protocol;
mod registration;
mod support;
mod versions;
