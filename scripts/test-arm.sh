#!/usr/bin/env bash
# Runs arm64 rigs under emulation, with the agent, the kernel and the image all made as a Mac makes them.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/target/arm
target=aarch64-unknown-linux-musl

scripts/install-packages.sh build run
scripts/install-packages.sh arm
cross=$(scripts/install-cross-rust.sh)

# debian NAME OPTION...: makes a tar of Debian for arm64, unless it is there.
debian() {
    [ -e "$work/$1.tar" ] && return
    mkdir -p "$work"
    mmdebstrap --quiet --architectures=arm64 --format=tar "${@:2}" trixie - ${RIG_DEBIAN_MIRROR:+"$RIG_DEBIAN_MIRROR"} \
        >"$work/partial"
    mv "$work/partial" "$work/$1.tar"
}
# Stands in for the public registry's image.
debian debian --variant=apt --dpkgopt=force-unsafe-io

# conda-forge lacks rustup's musl target, so it is put together from Rust's source and Debian's C library.
debian musl --variant=extract --include=musl-dev,libgcc-14-dev
runtime=$cross/../lib/rustlib/$target/lib/self-contained
mkdir -p "$runtime"
tar -xf "$work/musl.tar" -C "$runtime" --wildcards --transform 's|.*/||;s|libgcc_eh|libunwind|' \
    '*-musl/crt[1in].o' '*-musl/libc.a' '*/crtbegin.o' '*/crtend.o' '*/libgcc_eh.a'
(
    export PATH=$cross:$PATH RUSTC_BOOTSTRAP=1
    scripts/clippy-for.sh aarch64-unknown-linux-gnu -Zbuild-std --workspace
    # Debian's unwinder wants a function of glibc's, and the agent never unwinds.
    flags='-Ctarget-feature=+crt-static -Crelocation-model=static -Clinker=rust-lld -Clink-arg=--defsym=_dl_find_object=abort'
    RUSTFLAGS=$flags cargo build --locked -Zbuild-std=std,panic_abort --package rigs-agent --profile guest \
        --target $target --target-dir "$work/agent"
)

cargo build --locked --package rigctl
# Each run's registry is new, and lacks the digest that the last run pinned.
rm -rf "$work"/cache/v1/base-*
RIG_GUEST_AGENT=$work/agent/$target/guest/rigs-agent RIG_CACHE=$work/cache DEBIAN_TAR=$work/debian.tar \
    cargo test --locked --package rigs-e2e --test arm -- --nocapture
