//! Operators as they run. These tests mostly wait for Leases, backoffs and certificates, so they are
//! one binary: its threads wait side by side, and share one control plane.

mod faults;
mod manager;
mod scale;
mod transport;
mod webhook;
