# shellcheck shell=sh
# Prepares what every engine needs, and becomes the engine. Its standard input and output carry the automation messages.
set -eu
cd
mkdir -p Downloads
# Browsers keep shared memory in TMPDIR, which must not be on the disk.
export XDG_RUNTIME_DIR=/dev/shm/browser TMPDIR=/dev/shm/browser DBUS_SESSION_BUS_ADDRESS=disabled: NO_AT_BRIDGE=1
rm -rf "$XDG_RUNTIME_DIR"
mkdir -m 700 "$XDG_RUNTIME_DIR"
pulseaudio -n --exit-idle-time=-1 --realtime=no --high-priority=no --log-target=null \
    -L module-native-protocol-unix -L 'module-null-sink sink_name=speakers' -L module-suspend-on-idle \
    </dev/null >/dev/null &
# shellcheck source=/dev/null
. /etc/rigs/browser/engine.sh
