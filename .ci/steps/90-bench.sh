#!/usr/bin/env bash
# Builds the peers and runs every workload at a tiny size. Each workload checks that the work was
# done; the figures of unoptimised builds mean nothing, and none is asserted.
set -euo pipefail
cargo build --workspace --bin bench
chart=$(mktemp)
trap 'rm -f "$chart"' EXIT
"${CARGO_TARGET_DIR:-target}/debug/bench" --debug --size 200 --runs 1 --chart "$chart"
grep -q '</svg>' "$chart"
