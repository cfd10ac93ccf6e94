# shellcheck shell=sh
# The lock names a host and a process from before the last restart.
rm -f profile/Singleton*
mkdir -p .pki/nssdb
[ -e .pki/nssdb/cert9.db ] || certutil -N -d sql:.pki/nssdb --empty-password </dev/null >&2
# Whatever calls home is off, or the gate would report it with every action.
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
quiet=AutofillServerCommunication,NetworkTimeServiceQuerying,OptimizationHints,MediaRouter,Translate,AimEnabled
quiet=$quiet,PasswordLeakDetection,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable
# To the browser, every address behind the gate looks local. Pages that are kept or prepared only cost memory and time.
unwanted=LocalNetworkAccessChecks,BackForwardCache,Prerender2,PaintHolding,WebUIOmniboxPopup,WebUIOmniboxAimPopup
exec chromium --headless --kiosk --remote-debugging-pipe --user-data-dir="$HOME/profile" --window-size=1280,800 \
    --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
    --disable-sync --disable-default-apps --disable-extensions --disable-component-extensions-with-background-pages \
    --disable-breakpad --disable-field-trial-config --disable-features="$quiet,$unwanted" --password-store=basic \
    --gaia-url=http://127.0.0.2:1 --gcm-checkin-url=http://127.0.0.2:1 --component-updater=url-source=http://127.0.0.2:1 \
    --disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding \
    --disable-hang-monitor --disable-popup-blocking --disable-smooth-scrolling --hide-crash-restore-bubble \
    --autoplay-policy=no-user-gesture-required --enable-automation --disable-infobars --log-level=3 \
    about:blank 3<&0 4>&1 </dev/null >&2
