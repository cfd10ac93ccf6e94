# shellcheck shell=sh
useradd --create-home --uid 1000 --shell /bin/bash rig
printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >/etc/hosts

# Nothing of the building host stays in the image.
: >/etc/resolv.conf
: >/etc/hostname
: >/etc/machine-id
