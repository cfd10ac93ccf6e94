#!/usr/bin/env bash
# Runs clippy for Apple silicon on all that a Mac builds. The two crates that only run in guests are left out.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/clippy-for.sh aarch64-apple-darwin --workspace --exclude rigs-agent --exclude rigs-screen --all-targets
