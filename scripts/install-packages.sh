#!/usr/bin/env bash
# Installs what this host lacks for some purposes: build, run, dist, test, bench, arm. Does nothing if it has it all.
# The first three know Debian and Ubuntu, Fedora, Arch and Homebrew; the others need Debian. It runs on a Mac's bash 3.2.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ "$(uname -s)" = Darwin ]; then
    family=homebrew
    PATH=$PATH:/opt/homebrew/bin:/opt/homebrew/opt/e2fsprogs/sbin:/usr/local/opt/e2fsprogs/sbin
else
    family=$(grep -sE '^ID(_LIKE)?=' /etc/os-release | grep -owE 'debian|ubuntu|fedora|arch' | head -1) || family=other
    family=${family/ubuntu/debian}
fi

missing=()
# need PACKAGES CHECK...
need() {
    local packages
    read -ra packages <<<"$1"
    "${@:2}" >/dev/null 2>&1 || missing+=("${packages[@]}")
}

# called DEBIAN FEDORA ARCH HOMEBREW: prints this host's name for some packages.
called() {
    case $family in
    fedora) echo "$2" ;;
    arch) echo "$3" ;;
    homebrew) echo "$4" ;;
    *) echo "$1" ;;
    esac
}

need_qemu() {
    case $1 in
    x86_64) need "$(called qemu-system-x86 qemu-system-x86-core qemu-system-x86 qemu)" command -v qemu-system-x86_64 ;;
    *) need "$(called qemu-system-arm qemu-system-aarch64-core qemu-system-aarch64 qemu)" command -v qemu-system-aarch64 ;;
    esac
}

need_gpgv() {
    need "$(called gpgv gnupg2 gnupg gnupg)" command -v gpgv
}

# The guest agent is a Linux program.
add_musl_target() {
    local target
    target=$(uname -m | sed s/arm64/aarch64/)-unknown-linux-musl
    [ -d "$(rustc --print target-libdir --target "$target")" ] && return
    if ! command -v rustup >/dev/null; then
        echo "The guest agent needs Rust's $target target. Install Rust with rustup, and run this again." >&2
        exit 1
    fi
    rustup target add "$target"
}

# A registry, and what its images are made with.
need_registry() {
    need docker-registry command -v docker-registry
    need_gpgv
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
        if [ "$family" = homebrew ]; then
            add_musl_target
        else
            need "$(called "gcc libc6-dev" "gcc glibc-static" gcc)" sh -c 'cc -print-file-name=libc.a | grep /'
        fi
        ;;
    run)
        need_qemu "$(uname -m)"
        need git command -v git
        need e2fsprogs command -v mkfs.ext4
        need "$(called squashfs-tools squashfs-tools squashfs-tools squashfs)" command -v sqfstar
        if [ "$family" = debian ]; then
            need mmdebstrap command -v mmdebstrap
            need debian-archive-keyring test -e /usr/share/keyrings/debian-archive-keyring.gpg
            need uidmap command -v newuidmap
        else
            need_gpgv
        fi
        ;;
    test)
        need shellcheck command -v shellcheck
        need chromium command -v chromium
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
        need adb command -v adb
        need iproute2 command -v ip
        need chromium command -v chromium
        need qemu-utils command -v qemu-img
        need curl command -v curl
        need python3-venv python3 -c 'import ensurepip'
        ;;
    dist)
        need jq command -v jq
        need binutils command -v objdump
        need curl command -v curl
        ;;
    arm)
        need_registry
        need_qemu aarch64
        need "qemu-user-static binfmt-support arch-test" arch-test arm64
        ;;
    *)
        echo "usage: $0 build|run|dist|test|bench|arm..." >&2
        exit 2
        ;;
    esac
done

install_with_apt() {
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
}

if [ ${#missing[@]} -gt 0 ]; then
    if [[ $family = other || ($family != debian && " $* " =~ \ (test|bench|arm)\ ) ]]; then
        echo "Install what Debian calls ${missing[*]}, and run this again." >&2
        exit 1
    elif [ "$family" = homebrew ] && ! command -v brew >/dev/null; then
        echo "Install Homebrew (https://brew.sh), or else ${missing[*]}, and run this again." >&2
        exit 1
    fi
    echo "Installing ${missing[*]}" >&2
    case $family in
    debian) install_with_apt ;;
    fedora) as_root dnf install --quiet --assumeyes "${missing[@]}" ;;
    arch) as_root pacman --sync --needed --noconfirm "${missing[@]}" ;;
    homebrew) brew install --quiet "${missing[@]}" ;;
    esac
fi

# Without systemd, nothing tells the kernel how to run arm64 programs.
if [[ " $* " == *" arm "* ]] && ! arch-test arm64 >/dev/null; then
    as_root update-binfmts --enable qemu-aarch64
fi

# Images are built without root, under a range of ids that most distributions give each user.
user=$(id -un)
if [[ $family = debian && " $* " == *" run "* && $(id -u) != 0 ]] && ! grep -qsE "^($user|$(id -u)):" /etc/subuid; then
    first=$(cat /etc/subuid /etc/subgid 2>/dev/null | awk -F: '$2 + $3 > end { end = $2 + $3 } END { print (end > 100000 ? end : 100000) }')
    range=$first-$((first + 65535))
    echo "Giving $user the subordinate ids $range" >&2
    as_root touch /etc/subuid /etc/subgid
    as_root usermod --add-subuids "$range" --add-subgids "$range" "$user"
fi
