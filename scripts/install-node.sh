#!/usr/bin/env bash
# install-node.sh FOLDER: installs the packages of that folder's package-lock.json, unless they are there.
set -euo pipefail

cd "$1"
cmp -s package-lock.json node_modules/installed && exit 0

echo "Installing the Node packages of $1" >&2
npm ci --engine-strict --loglevel=error --no-audit --no-fund
cp package-lock.json node_modules/installed
