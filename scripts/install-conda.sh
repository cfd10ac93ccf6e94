#!/usr/bin/env bash
# install-conda.sh FOLDER PACKAGE...: makes that folder hold those packages of conda-forge, unless it does.
set -euo pipefail

prefix=$1
shift
[ "$(cat "$prefix/installed" 2>/dev/null)" = "$*" ] && exit 0

if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $*. To get it, see" >&2
    echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 1
fi

echo "Installing $* into $prefix" >&2
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
echo "$*" >"$prefix/installed"
