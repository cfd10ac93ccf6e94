# shellcheck shell=sh
mkdir -p /etc/rigs
echo 1 >/etc/rigs/desktop-format
# Every command in the rig gets these.
printf '%s\0' DISPLAY=:0 XDG_RUNTIME_DIR=/run/desktop XDG_CURRENT_DESKTOP=XFCE XDG_MENU_PREFIX=xfce- \
    DBUS_SESSION_BUS_ADDRESS=unix:path=/run/desktop/bus NO_AT_BRIDGE=1 MOZ_LEGACY_PROFILES=1 >/etc/rigs/env
