# The manager beside the real things that it must get along with: a Go replica on the same Lease,
# Prometheus with kubebuilder's dashboard, and a browser on the status page.
set -euo pipefail

if ! command -v prometheus >/dev/null || ! command -v chromium >/dev/null; then
  apt-get update -qq
  # Unpacked is enough for Prometheus: installing it would start a service.
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
  mkdir -p target/tools/prometheus
  (cd target/tools/prometheus && apt-get download -qq prometheus && dpkg --extract prometheus_*.deb . && rm prometheus_*.deb)
  export PATH="$PATH:$PWD/target/tools/prometheus/usr/bin"
fi

export GO_REPLICA="$PWD/target/tools/replica-go"
go build -C bench/peers/go -o "$GO_REPLICA" ./cmd/replica
KUBEBUILDER_DASHBOARD=$(realpath ../shared/kubebuilder-dashboard.json)
export KUBEBUILDER_DASHBOARD

cargo test --workspace --no-run # builds the widget binary
cargo test --workspace --test runtime -- --ignored manager::{go,prometheus,status}::
