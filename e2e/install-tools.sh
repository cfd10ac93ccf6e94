#!/usr/bin/env bash
# Installs kube-apiserver, kube-controller-manager, etcd, kubectl, nextest and cargo-deny from conda-forge into
# target/tools/conda, for the tests and the benchmarks. Does nothing if they are there.
set -euo pipefail
cd "$(dirname "$0")/.."

version=1.34
scripts/install-conda.sh "$PWD/target/tools/conda" \
    "kubernetes-server=$version" "kubernetes-client=$version" etcd cargo-nextest cargo-deny
