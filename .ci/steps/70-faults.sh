# Restarts, restores, missing CRDs and a short run of chaos, each on a control plane of its own.
# They mostly wait, so they run side by side.
set -euo pipefail

cargo test --workspace --test runtime -- --ignored faults::
