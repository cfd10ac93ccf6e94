#!/usr/bin/env bash
# build.sh RIGCTL FOLDER: makes a tarball of that binary there and, where dpkg is, a .deb.
set -euo pipefail
umask 022

rigctl=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."
version=$("$rigctl" --version | cut -d' ' -f2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The licences of the crates that are in the binary, and of the page's libraries.
notices() {
    cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)" |
        jq -r '.packages[] | select(.source) | [.name, .version, .license, .manifest_path] | @tsv' |
        grep -Ff <(cargo tree --locked -p rigctl -p rigs-agent -e normal --prefix none | awk '{print $1 "\t" substr($2, 2) "\t"}') |
        while IFS=$'\t' read -r name number licence manifest; do
            printf '\n===== %s %s (%s)\n\n' "$name" "$number" "$licence"
            find "${manifest%/*}" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
        done
    printf '\nThis software is based in part on the work of the Independent JPEG Group.\n\n'
    tail -n +1 api/web/page/vendor/*/LICENSE
}

prefix=$work/rigs-$version
docs=$prefix/share/doc/rigs
mkdir -p "$docs" "$prefix"/{bin,share/{man/man1,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}}
install -m 755 "$rigctl" "$prefix/bin/rigctl"
"$rigctl" man "$prefix/share/man/man1"
"$rigctl" completion bash >"$prefix/share/bash-completion/completions/rigctl"
"$rigctl" completion zsh >"$prefix/share/zsh/vendor-completions/_rigctl"
"$rigctl" completion fish >"$prefix/share/fish/vendor_completions.d/rigctl.fish"
cp -r README.md CHANGELOG.md docs examples manifests "$docs"
cp LICENSE "$docs/copyright"
notices | gzip -9n >"$docs/third-party-licences.gz"
gzip -9n "$prefix"/share/man/man1/*.1

tarball=$out/rigs-$version-$(rustc --print host-tuple).tar.gz
tar -czf "$tarball" -C "$work" "rigs-$version"
echo "$tarball"
command -v dpkg-deb >/dev/null || exit 0

architecture=$(dpkg --print-architecture)
mkdir -p "$work/root/DEBIAN"
mv "$prefix" "$work/root/usr"
glibc=$(objdump -T "$rigctl" | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -1)
qemu=qemu-system-$([ "$architecture" = amd64 ] && echo x86 || echo arm)
cat >"$work/root/DEBIAN/control" <<END
Package: rigs
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The Rigs authors} <${DEBEMAIL:-nobody@rigs.invalid}>
Installed-Size: $(du -sk "$work/root/usr" | cut -f1)
Section: devel
Priority: optional
Depends: libc6 (>= $glibc), libgcc-s1, $qemu (>= 1:7.2), git, ca-certificates, e2fsprogs, squashfs-tools (>= 1:4.5), mmdebstrap, debian-archive-keyring, uidmap
Recommends: xdg-utils
Suggests: adb, git-lfs, openssh-client
Description: disposable machines for AI agents
 Terminals, browsers, desktops and phones that an agent drives and a person
 can watch and take over, with no way out but an allowlist.
END
dpkg-deb --root-owner-group --build "$work/root" "$out/rigs_${version}_$architecture.deb" >/dev/null
echo "$out/rigs_${version}_$architecture.deb"
