# shellcheck shell=sh
mkdir -p profile
rm -f profile/lock profile/.parentlock
cat /etc/rigs/quiet.prefs /etc/rigs/browser/firefox.prefs >profile/user.js
exec 3<&0
(
    /run/rigs/agent websocket 6665 /session <&3 || true
    kill -KILL $$
) &
export MOZ_CRASHREPORTER_DISABLE=1 MOZ_REMOTE_SETTINGS_DEVTOOLS=1
exec firefox-esr --headless --kiosk --no-remote --profile "$HOME/profile" --remote-debugging-port 6665 about:blank \
    </dev/null >/dev/null 3<&-
