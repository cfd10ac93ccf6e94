#!/usr/bin/env bash
# Runs arm64 rigs under emulation, with the agent, the kernel and the image all made as a Mac makes them.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/target/arm
target=aarch64-unknown-linux-musl

scripts/install-packages.sh build run
scripts/install-packages.sh arm

# Stands in for the public registry's image.
if [ ! -e "$work/debian.tar" ]; then
    mkdir -p "$work"
    mmdebstrap --quiet --architectures=arm64 --format=tar --variant=apt --dpkgopt=force-unsafe-io trixie - \
        ${RIG_DEBIAN_MIRROR:+"$RIG_DEBIAN_MIRROR"} >"$work/partial"
    mv "$work/partial" "$work/debian.tar"
fi

scripts/clippy-for.sh aarch64-unknown-linux-gnu --workspace
rustup target add $target
RUSTFLAGS='-Ctarget-feature=+crt-static -Crelocation-model=static -Clinker=rust-lld' \
    cargo build --locked --package rigs-agent --profile guest --target $target --target-dir "$work/agent"

cargo build --locked --package rigctl
# Each run's registry is new, and lacks the digest that the last run pinned.
rm -rf "$work"/cache/v1/base-*
RIG_GUEST_AGENT=$work/agent/$target/guest/rigs-agent RIG_CACHE=$work/cache DEBIAN_TAR=$work/debian.tar \
    cargo test --locked --package rigs-e2e --test arm -- --nocapture
