# shellcheck shell=sh
# The lock names a host and a process from before the last restart.
rm -f profile/Singleton*
mkdir -p .pki/nssdb
[ -e .pki/nssdb/cert9.db ] || certutil -N -d sql:.pki/nssdb --empty-password </dev/null >&2
mkdir -p profile/Default
[ -e profile/Default/Preferences ] || cat >profile/Default/Preferences <<'END'
{
  "browser": {"enable_spellchecking": false},
  "credentials_enable_service": false,
  "profile": {"password_manager_leak_detection": false},
  "safebrowsing": {"enabled": false},
  "spellcheck": {"dictionaries": [], "dictionary": ""}
}
END
# shellcheck source=drivers/browser/guest/quiet.sh
. /etc/rigs/quiet.sh
# shellcheck disable=SC2086 # It is a list.
exec /run/rigs/agent without-wipe-on-fork chromium $quiet \
    --headless --kiosk --remote-debugging-pipe --user-data-dir="$HOME/profile" --window-size=1280,800 \
    --disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding \
    --disable-extensions --disable-hang-monitor --disable-popup-blocking --autoplay-policy=no-user-gesture-required \
    --enable-automation --disable-infobars --log-level=3 about:blank 3<&0 4>&1 </dev/null >&2
