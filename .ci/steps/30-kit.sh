# The in-memory API server beside the real one: its tables of built-in kinds, and more random requests.
set -euo pipefail

DIFFERENTIAL_SEEDS=4..24 cargo test --workspace --test kit -- --include-ignored builtin_tables:: differential::
