#!/usr/bin/env bash
# Builds etcd into Cargo's target folder and prints its path:
#   export TEST_ASSET_ETCD=$(tools/etcd/build.sh)
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
mkdir -p "$target/tools"
etcd=$(cd "$target/tools" && pwd)/etcd
go build -C "$root/tools/etcd" -o "$etcd" . >&2
echo "$etcd"
