//! Kubernetes' controller-runtime, for Rust.
