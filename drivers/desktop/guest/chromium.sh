# shellcheck shell=sh source=drivers/browser/guest/quiet.sh
. /etc/rigs/quiet.sh
# Without --test-type, a bar warns of those flags.
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS $quiet --test-type"
