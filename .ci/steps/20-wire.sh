#!/usr/bin/env bash
# The protobuf field table is what its generator makes, has all that k8s-openapi has, and reads
# upstream's fixtures, in which every field of every kind is set.
set -euo pipefail
command -v go >/dev/null || { apt-get update && apt-get install -y golang-go; }

# Runs the one test that the arguments select, and fails if they select none. --workspace reuses
# the build of the main test run, whose features -p would change.
one_test() {
  local output
  output=$(cargo test --workspace "$@" 2>&1) && grep 'ok\. 1 passed' <<<"$output" && return
  echo "$output"
  return 1
}

table=crates/windlass-wire/src/protobuf/table/generated.rs
go -C tools/protobuf-table run . | diff -u "$table" -

manifest=$(cargo metadata --format-version 1 --filter-platform "$(rustc --print host-tuple)" |
  grep -o '"manifest_path":"[^"]*/k8s-openapi-[0-9][^"]*"' | cut -d'"' -f4)
K8S_OPENAPI_SOURCE=$(dirname "$manifest") one_test --lib protobuf::table -- --ignored

# The generator has downloaded each release that the table names. Take the fixtures of its kinds.
fixtures=$(mktemp -d)
trap 'rm -rf "$fixtures"' EXIT
cp ../shared/wire-fixtures/* "$fixtures"
for release in $(head -n 2 "$table" | grep -o 'v0\.[0-9]*\.[0-9]*'); do
  testdata=$(go env GOMODCACHE)/k8s.io/api@$release/testdata/HEAD
  test -d "$testdata"
  while read -r _ api_version kinds; do
    [[ $api_version == */* ]] || api_version=core/$api_version
    for kind in $kinds; do
      name=${api_version/\//.}.$kind
      [[ -f $testdata/$name.pb ]] || continue
      for suffix in pb json; do cp "$testdata/$name.$suffix" "$fixtures/$release.$name.$suffix"; done
    done
  done < <(grep '^api/' tools/protobuf-table/kinds.txt)
done
echo "$(find "$fixtures" -name '*.pb' | wc -l) fixtures"
WIRE_FIXTURES=$fixtures one_test --test wire each_protobuf_fixture
