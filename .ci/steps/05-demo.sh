# The README's first command runs to its end.
set -euo pipefail

timeout 600 cargo run --bin demo
