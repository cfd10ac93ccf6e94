#!/usr/bin/env bash
# install-python.sh NAME REQUIREMENTS: makes target/tools/NAME a virtual environment with those packages.
set -euo pipefail

environment=target/tools/$1
cmp -s "$2" "$environment/installed" && exit 0

echo "Installing $2 into $environment" >&2
python3 -m venv --clear "$environment"
"$environment/bin/pip" install --quiet --requirement "$2"
cp "$2" "$environment/installed"
