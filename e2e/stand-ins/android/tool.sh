#!/bin/sh
# Stands in for whichever of Android's commands it is named after. It records its argv, and answers in their words.
name=${0##*/}
cd /home/rig || exit
[ "$name" = getprop ] || printf '%s\0' "$name" "$@" '' >>calls
case "$name $1" in
"getprop sys.boot_completed") [ -e booting ] || echo 1 ;;
"screencap -p")
    echo '[Warning] Multiple displays were found, but no display id was specified!' >&2
    cat screen.png
    ;;
"uiautomator dump")
    if [ -e restless ]; then
        echo 'ERROR: could not get idle state.' >&2
    else
        cp android/ui.xml "$2"
        echo "UI hierchary dumped to: $2"
    fi
    ;;
"input "*) [ ! -e other.png ] || { ln -f screen.png last.png && mv other.png screen.png && mv last.png other.png; } ;;
"pm install") head -c "$5" >installed && echo Success ;;
"pm clear") echo Success ;;
"pm uninstall") if rm installed 2>/dev/null; then echo Success; else echo 'Failure [not installed for 0]' && exit 1; fi ;;
"cmd package")
    for app; do :; done
    if [ -e installed ]; then printf 'priority=0 isDefault=false\n%s/.Main\n' "$app"; else echo 'No activity found'; fi
    ;;
"am start")
    echo 'Starting: Intent { }'
    if [ "$3" = -n ] && [ ! -e installed ]; then echo "Error: Activity class {$4} does not exist."; fi
    ;;
esac
