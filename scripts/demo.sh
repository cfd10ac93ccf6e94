#!/usr/bin/env bash
# demo.sh RIGCTL: applies a manifest, and compiles and runs a C program in its rig.
set -euo pipefail
program=$1

rigctl() {
    printf '\n$ rigctl %s\n' "$*" >&2
    "$program" "$@"
}

if ! findings=$("$program" doctor -o json); then
    exec "$program" doctor
fi

if [[ $findings != *'"accelerated": true'* && ${RIG_ALLOW_EMULATION:-0} != 1 ]]; then
    echo "No hardware accelerator works here; \`$program doctor\` says why."
    echo "The CPU can be emulated in software, which is slower and is not a security boundary."
    if [ -t 0 ] && [ -t 1 ]; then
        read -rp "Allow emulation on this host? [y/N] " answer
        [[ $answer == [yY]* ]] || exit 1
    else
        RIG_HOME=$(mktemp -d)
        export RIG_HOME
        trap '"$program" stop; rm -rf "$RIG_HOME"' EXIT
        echo "With no terminal to ask on, this demo emulates in a throwaway RIG_HOME, $RIG_HOME."
    fi
    export RIG_ALLOW_EMULATION=1
fi

rigctl apply -f manifests/terminal.yaml --wait
rigctl get rigs
rigctl cp manifests/hello.c terminal:
rigctl exec terminal -- cc hello.c -o hello
rigctl exec terminal -- ./hello
rigctl delete -f manifests/terminal.yaml
printf '\nNext: %s run -it -- bash\n' "$program"
