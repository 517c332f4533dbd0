//! The operator against a real API server.

mod operator;
mod samples;
mod scheduling;
mod webhooks;
