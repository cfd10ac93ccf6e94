#!/bin/sh
# WebKit's own browser, drawing without a GPU.
export WEBKIT_DISABLE_DMABUF_RENDERER=1 WEBKIT_SKIA_ENABLE_CPU_RENDERING=1
[ $# -gt 0 ] || set -- about:blank
exec /usr/lib/*/webkit2gtk-4.1/MiniBrowser "$@"
