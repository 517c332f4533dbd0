//! Kubernetes objects from the bytes that an API server sends.
