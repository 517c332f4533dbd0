# Everything also compiles for the oldest Kubernetes that k8s-openapi knows. Clippy has checked the
# newest, and has left most dependencies ready.
set -euo pipefail

tools/with-kubernetes.sh earliest cargo check --locked --workspace --all-targets
