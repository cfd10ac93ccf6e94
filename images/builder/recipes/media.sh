# shellcheck shell=sh
# Before its first sound, WebKit has GStreamer list its plug-ins. Under emulation that looks like a hang.
runuser -u rig -- env -i HOME=/home/rig python3 -c 'import ctypes; ctypes.CDLL("libgstreamer-1.0.so.0").gst_init(None, None)'
