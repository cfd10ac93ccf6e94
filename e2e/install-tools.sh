#!/usr/bin/env bash
# Installs kube-apiserver, kube-controller-manager, etcd, kubectl and nextest from conda-forge into
# target/tools/conda, for the tests and the benchmarks. Does nothing if they are there.
set -euo pipefail

version=1.34
prefix="$(cd "$(dirname "$0")/.." && pwd)/target/tools/conda"
marker="$prefix/installed-$version"

[ -e "$marker" ] && exit 0

if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install Kubernetes for the tests. To get it, see" >&2
    echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 1
fi

echo "Installing Kubernetes $version, etcd and nextest into $prefix" >&2
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "kubernetes-server=$version" "kubernetes-client=$version" etcd cargo-nextest
touch "$marker"
