# shellcheck shell=sh
# Becomes the X server. Without XTEST and RECORD, no program can make input or listen in on it.
rm -f /tmp/.X0-lock
exec /usr/lib/xorg/Xorg :0 -config /etc/rigs/desktop/xorg.conf -configdir /etc/rigs/desktop/none \
    -logfile /run/desktop/xorg.log -quiet -noreset -nolisten tcp -dpi 96 -s 0 \
    -extension XTEST -extension RECORD -extension GLX -extension DPMS -extension MIT-SCREEN-SAVER
