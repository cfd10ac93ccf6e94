# shellcheck shell=sh
useradd --create-home --uid 1000 --shell /bin/bash rig
echo 'rig ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/rig
chmod 440 /etc/sudoers.d/rig
printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >/etc/hosts

# Nothing of the building host stays in the image.
: >/etc/resolv.conf
: >/etc/hostname
: >/etc/machine-id
