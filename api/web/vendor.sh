#!/usr/bin/env bash
# vendor.sh FOLDER: copies the page's libraries there, with their licences, from the packages that
# e2e/node/package-lock.json pins. `make lint` checks that page/vendor is what this gives.
set -euo pipefail

packages=$(dirname "$0")/../../e2e/node/node_modules
folder=$1

take() {
    local package=$packages/$1 into=$folder/${1##*/}
    shift
    mkdir -p "$into"
    for file in LICENSE "$@"; do
        cp "$package/$file" "$into/"
    done
}

take @xterm/xterm lib/xterm.mjs css/xterm.css
take @xterm/addon-fit lib/addon-fit.mjs
take preact dist/preact.mjs hooks/dist/hooks.mjs
take htm dist/htm.mjs
