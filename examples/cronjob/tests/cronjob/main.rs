//! The operator against a real API server.

mod operator;
mod role;
mod samples;
mod scheduling;
mod webhooks;
