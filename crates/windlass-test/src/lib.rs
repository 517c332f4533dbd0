//! Test Kubernetes operators against a real or an in-memory API server.
