#!/usr/bin/env bash
# Installs the last commit in each of three ways, and has an ordinary user do the main job with each, outside the
# checkout and from an empty cache. It needs root, for that user and for the .deb, and removes both again.
set -euo pipefail
PATH=$PATH:/usr/sbin
cd "$(dirname "$0")/.."

user=rigs-check
if dpkg -s rigs >/dev/null 2>&1 || id "$user" >/dev/null 2>&1; then
    echo "This would remove the package rigs and the user $user, and one of them is there already." >&2
    exit 1
fi
work=$(mktemp -d)
chmod 755 "$work"
trap 'dpkg --purge rigs >/dev/null 2>&1; userdel "$user"; rm -rf "$work"' EXIT
useradd --create-home --home-dir "$work/home" "$user"

cat >"$work/job.sh" <<'END'
set -eu
export PATH=$1:/usr/bin:/bin RIG_ALLOW_EMULATION=1
cd
rm -rf project .local/share/rigs
trap 'rigctl stop' EXIT
git init -q project
cd project
git config user.name Ann
git config user.email ann@example.com
echo 'int main(void) { return 1; }' >main.c
git add .
git commit -qm Start
rigctl open terminal --name dev --worktree .
rigctl exec dev -- sh -c 'sed -i s/1/0/ main.c && cc main.c -o /tmp/main && /tmp/main && git commit -qam Mend'
rigctl fetch dev
git log --all --format=%s | grep -x Mend
curl -sf --noproxy '*' "$(rigctl ui --print | cut -d'#' -f1)ui/vendor/xterm/LICENSE" | grep -m1 Copyright
END

# job NAME FOLDER
job() {
    runuser -u "$user" -- env -u RIG_HOME -u RIG_CACHE -u RIG_TOKEN -u XDG_DATA_HOME -u XDG_CACHE_HOME sh "$work/job.sh" "$2"
    echo "ok: $1"
}

# Not in target/: cargo takes a git checkout's files for unchanged, and would install whatever was built there last.
cargo install --locked --git "file://$PWD" --root "$work/cargo" rigctl
job "cargo install" "$work/cargo/bin"

packaging/build.sh "$work/cargo/bin/rigctl" "$work/dist"
tar -xzf "$work"/dist/*.tar.gz -C "$work"
job "the tarball" "$work"/rigs-*/bin

DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$work"/dist/*.deb >/dev/null
dpkg -L rigs | grep -c 'man1/rigctl\|completions/rigctl' >/dev/null
job "the .deb" /usr/bin
