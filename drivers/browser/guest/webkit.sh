# shellcheck shell=sh
rm -f /tmp/.X0-lock
mkfifo "$XDG_RUNTIME_DIR/display"
# If the display or the driver ends, so does the browser.
(
    Xvfb :0 -screen 0 1280x800x24 -nolisten tcp -extension GLX -displayfd 3 3>"$XDG_RUNTIME_DIR/display" 2>/dev/null || true
    kill -KILL $$
) </dev/null >/dev/null &
(
    WebKitWebDriver --port=6665 --host=127.0.0.1 --target=127.0.0.1:6666 || true
    kill -KILL $$
) </dev/null >/dev/null &
read -r _ <"$XDG_RUNTIME_DIR/display"
export DISPLAY=:0 WEBKIT_INSPECTOR_SERVER=127.0.0.1:6666 WEBKIT_DISABLE_DMABUF_RENDERER=1 WEBKIT_SKIA_ENABLE_CPU_RENDERING=1
export GSETTINGS_BACKEND=memory GIO_USE_VFS=local GIO_USE_PROXY_RESOLVER=dummy GIO_USE_NETWORK_MONITOR=base
exec python3 /etc/rigs/browser/webkit.py
