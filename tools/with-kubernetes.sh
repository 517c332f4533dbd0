#!/usr/bin/env bash
# Runs a command on a copy of the workspace that asks k8s-openapi for another Kubernetes version:
#
#   tools/with-kubernetes.sh earliest cargo check --workspace --all-targets
#
# k8s-openapi takes exactly one version, and Cargo can add a feature from outside but not remove one.
set -euo pipefail
feature=${1:?name a feature of k8s-openapi, such as earliest or v1_35, and then a command}
cd "$(dirname "$0")/.."
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR

copy=$CARGO_TARGET_DIR/kubernetes-$feature
rm -rf "$copy"
mkdir -p "$copy"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$copy"
cd "$copy"
find . -name Cargo.toml -exec sed -i "/^k8s-openapi/s/\"latest\"/\"$feature\"/" {} +
exec "${@:2}"
