# The default etcd is too old for streaming lists, so the cache's tests run again on a newer one.
set -euo pipefail

TEST_ASSET_ETCD=$(tools/etcd/build.sh)
export TEST_ASSET_ETCD
EXPECT_STREAMING_LISTS=1 cargo test --workspace --test core
