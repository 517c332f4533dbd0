#!/usr/bin/env bash
# Kustomize and Helm take the manifests. The crates can be packaged. And outside the checkout, the
# command, installed from a git URL, makes a project that passes its checks and runs under `dev`.
set -euo pipefail
repository=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
work=$(mktemp -d)
trap '[ -z "${dev:-}" ] || kill "$dev"; rm -rf "$work"' EXIT

if ! command -v kustomize || ! command -v helm; then
  tools=${XDG_CACHE_HOME:-$HOME/.cache}/windlass/ci/manifests
  [ -d "$tools/bin" ] || micromamba create -y -q -p "$tools" -c conda-forge kustomize kubernetes-helm
  PATH=$PATH:$tools/bin
fi
cargo test --workspace --test manifests -- --ignored | tee "$work/forms"
grep -q 'ok\. 2 passed' "$work/forms"

cargo package --workspace --no-verify --allow-dirty --quiet
for file in LICENSE README.md; do
  for crate in "$CARGO_TARGET_DIR"/package/windlass{,-cli,-test,-wire}-[0-9]*.crate; do
    tar -tzf "$crate" --wildcards "*/$file"
  done
done

# The lock file and the target folder make these builds reuse the workspace's dependencies.
# Cargo would also reuse what it installed from an earlier commit, so each gets a profile of its own.
commit=$(git rev-parse HEAD)
cargo install --git "file://$repository" --rev "$commit" --locked --debug --root "$work" \
  --config "profile.dev.package.windlass-wire.codegen-units=$((0x${commit:0:4} + 1))" windlass-cli
PATH=$work/bin:$PATH
cd "$work"
windlass new guestbook
cd guestbook
grep -F "git = \"file://$repository\"" Cargo.toml
cp "$repository/Cargo.lock" .
windlass add api Theme --cluster-scoped
windlass add api Guestbook --version v2
windlass add webhook Guestbook
windlass add webhook k8s_openapi::api::core::v1::Pod
cargo fmt --check
cargo clippy --all-targets -- -D warnings
cargo test

# Waits until `dev` has started the operator this many times.
started() {
  for _ in $(seq 600); do
    [ "$(grep -c 'There is a kubectl' "$work/dev")" -lt "$1" ] || return 0
    kill -0 "$dev"
    sleep 0.5
  done
  return 1
}
: >"$work/dev"
windlass dev >>"$work/dev" &
dev=$!
started 1
KUBECONFIG=$(sed -n 's/.*export KUBECONFIG=//p' "$work/dev")
export KUBECONFIG KUBECACHEDIR=$work/kubectl
kubectl=$(sed -n 's/There is a kubectl at //p' "$work/dev")
"$kubectl" apply -f samples
"$kubectl" wait -f samples --for=condition=Ready --timeout=60s
"$kubectl" get guestbooks.v2.guestbook.example.com sample -o yaml | grep 'author: admin'

sed -i 's/"Stored"/"Rebuilt"/' src/guestbook.rs
started 2
"$kubectl" wait guestbook/sample '--for=jsonpath={.status.conditions[0].reason}=Rebuilt' --timeout=60s

kill "$dev"
wait "$dev"
dev=
test ! -e "$KUBECONFIG"
