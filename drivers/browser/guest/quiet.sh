# shellcheck shell=sh
# Sets $quiet to Chromium's flags. Whatever calls home is off, or the gate would report it with every action.
features=AutofillServerCommunication,NetworkTimeServiceQuerying,OptimizationHints,MediaRouter,Translate,AimEnabled
features=$features,PasswordLeakDetection,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable
# To the browser, every address behind the gate looks local. Pages that are kept or prepared only cost memory and time.
features=$features,LocalNetworkAccessChecks,BackForwardCache,Prerender2,PaintHolding,WebUIOmniboxPopup,WebUIOmniboxAimPopup
nowhere=http://127.0.0.2:1
# On a busy host its network process can take over the usual 15 s to start, and the first page is then lost.
export quiet="--disable-gpu --disable-quic --no-first-run --no-default-browser-check --disable-background-networking
    --disable-component-update --disable-sync --disable-default-apps --disable-component-extensions-with-background-pages
    --disable-breakpad --disable-field-trial-config --disable-features=$features --password-store=basic
    --gaia-url=$nowhere --gcm-checkin-url=$nowhere --component-updater=url-source=$nowhere
    --disable-smooth-scrolling --hide-crash-restore-bubble --ipc-connection-timeout=180"
