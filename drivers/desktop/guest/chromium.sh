# shellcheck shell=sh source=drivers/browser/guest/quiet.sh
. /etc/rigs/quiet.sh
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS $quiet"
