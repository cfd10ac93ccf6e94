#!/usr/bin/env bash
# Installs a Rust from conda-forge into target/tools/cross-rust, unless it is there, and prints that folder's `bin`.
# It has the standard library for Apple silicon, and that library's source for the other targets.
set -euo pipefail

version=1.96.0
prefix="$(cd "$(dirname "$0")/.." && pwd)/target/tools/cross-rust"
"$(dirname "$0")/install-conda.sh" "$prefix" "rust=$version" "rust-src=$version" "rust-std-aarch64-apple-darwin=$version"
echo "$prefix/bin"
