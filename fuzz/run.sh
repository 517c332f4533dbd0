#!/bin/bash
# Fuzzes one target on stable Rust: fuzz/run.sh framing|objects|patches|selectors [SECONDS [LIBFUZZER_FLAG...]]
# A failing input is saved in fuzz/artifacts. `cargo fuzz run` works on these targets too.
set -euo pipefail
cd "$(dirname "$0")"
target=${1:?usage: fuzz/run.sh framing|objects|patches|selectors [SECONDS [LIBFUZZER_FLAG...]]}
mkdir -p artifacts "corpus/$target"

# Naming the platform keeps the instrumentation out of build scripts and macros.
coverage=(-Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
export RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module ${coverage[*]}"
cargo run --release --target "$(rustc --print host-tuple)" --bin "$target" -- \
  "corpus/$target" ../crates/windlass-wire/tests/twins -dict=wire.dict -artifact_prefix=artifacts/ \
  -max_total_time="${2:-60}" -timeout=5 -rss_limit_mb=512 "${@:3}"
