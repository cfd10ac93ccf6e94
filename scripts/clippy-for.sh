#!/usr/bin/env bash
# clippy-for.sh TARGET FLAG...: runs clippy for another platform.
set -euo pipefail
target=$1
shift

rustup target add "$target"
export CARGO_TARGET_DIR=target/cross CARGO_INCREMENTAL=0
# Nothing is linked or run, so neither the dependencies' C nor the embedded agent is built.
mkdir -p $CARGO_TARGET_DIR
[ -e $CARGO_TARGET_DIR/no-agent ] || touch $CARGO_TARGET_DIR/no-agent
env "CC_$target=true" "AR_$target=true" RIG_EMBED_AGENT="$PWD/$CARGO_TARGET_DIR/no-agent" \
    cargo clippy --locked --target "$target" "$@" -- -D warnings
