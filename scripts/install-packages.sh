#!/usr/bin/env bash
# Installs what this host lacks for some purposes: build, run, test, bench. Does nothing if it has it all.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

missing=()
# need PACKAGES CHECK...
need() {
    local packages
    read -ra packages <<<"$1"
    "${@:2}" >/dev/null 2>&1 || missing+=("${packages[@]}")
}

# A registry, and what its images are made with.
need_registry() {
    need docker-registry command -v docker-registry
    need umoci command -v umoci
    need zstd command -v zstd
    need busybox-static sh -c 'test -x /bin/busybox && ! ldd /bin/busybox'
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

for purpose in "$@"; do
    case $purpose in
    build)
        need "gcc libc6-dev" sh -c 'cc -print-file-name=libc.a | grep /'
        ;;
    run)
        need qemu-system-x86 command -v qemu-system-x86_64
        need git command -v git
        need e2fsprogs command -v mke2fs
        need mmdebstrap command -v mmdebstrap
        need debian-archive-keyring test -e /usr/share/keyrings/debian-archive-keyring.gpg
        need squashfs-tools command -v sqfstar
        need uidmap command -v newuidmap
        ;;
    test)
        need "nodejs npm" command -v npm
        need shellcheck command -v shellcheck
        need curl command -v curl
        need git-lfs command -v git-lfs
        need "openssh-server openssh-client" test -x /usr/sbin/sshd
        need openssl command -v openssl
        need bsdutils command -v script
        need qemu-utils command -v qemu-img
        need adb command -v adb
        need iproute2 command -v ip
        need python3-venv python3 -c 'import ensurepip'
        need_registry
        ;;
    bench)
        need_registry
        need "nodejs npm" command -v npm
        need adb command -v adb
        need iproute2 command -v ip
        need chromium command -v chromium
        need qemu-utils command -v qemu-img
        need curl command -v curl
        need python3-venv python3 -c 'import ensurepip'
        ;;
    *)
        echo "usage: $0 build|run|test|bench..." >&2
        exit 2
        ;;
    esac
done

if [ ${#missing[@]} -gt 0 ]; then
    if ! command -v apt-get >/dev/null; then
        echo "Install what Debian calls ${missing[*]}, and run this again." >&2
        exit 1
    fi
    echo "Installing ${missing[*]}" >&2
    # A third party's broken source must not stop this; a broken Debian one fails the next line.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
    # The tests start these themselves, on loopback. Debian would leave them listening to everyone.
    for server in openssh-server:ssh docker-registry:docker-registry; do
        if [[ " ${missing[*]} " == *" ${server%:*} "* ]] && command -v systemctl >/dev/null; then
            as_root systemctl disable "${server#*:}" >/dev/null 2>&1 || true
            as_root systemctl stop "${server#*:}" >/dev/null 2>&1 || true
        fi
    done
fi

# Images are built without root, under a range of ids that most distributions give each user.
user=$(id -un)
if [[ " $* " == *" run "* && $(id -u) != 0 ]] && ! grep -qsE "^($user|$(id -u)):" /etc/subuid; then
    first=$(cat /etc/subuid /etc/subgid 2>/dev/null | awk -F: '$2 + $3 > end { end = $2 + $3 } END { print (end > 100000 ? end : 100000) }')
    range=$first-$((first + 65535))
    echo "Giving $user the subordinate ids $range" >&2
    as_root touch /etc/subuid /etc/subgid
    as_root usermod --add-subuids "$range" --add-subgids "$range" "$user"
fi
