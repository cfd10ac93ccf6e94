# shellcheck shell=sh
# Starts XFCE's parts without its session manager, which has only dialogs to add, and becomes the screen helper.
set -eu
cd
mkdir -p .config Desktop Downloads .pki/nssdb .mozilla/firefox/rig
# The certificate databases must be there before the browsers are, to take the dev domains' authority.
for database in .pki/nssdb .mozilla/firefox/rig; do
    [ -e $database/cert9.db ] || certutil -N -d sql:$database --empty-password
done
[ -e .mozilla/firefox/profiles.ini ] ||
    printf '[Profile0]\nName=rig\nIsRelative=1\nPath=rig\nDefault=1\n' >.mozilla/firefox/profiles.ini
cp /etc/rigs/quiet.prefs .mozilla/firefox/rig/user.js
# These locks name a host and a process from before the last restart.
rm -f .config/chromium/Singleton* .mozilla/firefox/rig/lock

/run/rigs/agent prepare-screen
exec >/dev/null
dbus-daemon --session --fork --address="$DBUS_SESSION_BUS_ADDRESS" 2>/dev/null
pulseaudio -n --exit-idle-time=-1 --realtime=no --high-priority=no --log-target=null \
    -L module-native-protocol-unix -L 'module-null-sink sink_name=speakers' -L module-suspend-on-idle &

keep() {
    while :; do
        "$@" || true
        sleep 1
    done 2>/dev/null &
}
export XFCE_PANEL_MIGRATE_DEFAULT=1 MOZ_REMOTE_SETTINGS_DEVTOOLS=1
keep xfsettingsd --sm-client-disable
keep xfwm4 --sm-client-disable --compositor=off
keep xfdesktop --sm-client-disable
keep xfce4-panel --sm-client-disable
exec /run/rigs/agent screen
