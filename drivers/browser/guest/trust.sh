# shellcheck shell=sh
# Makes the guest's browsers trust the host's certificate authorities, and $AUTHORITY, that of its dev domains.
set -eu
[ "$(cat /run/rigs/trusted 2>/dev/null)" != "$AUTHORITY." ] || exit 0
printf %s "$AUTHORITY" >>/etc/ssl/certs/ca-certificates.crt

# WebKit reads that bundle. The others have a database.
for database in /home/rig/.pki/nssdb /home/rig/profile /home/rig/.mozilla/firefox/rig; do
    [ -e "$database/cert9.db" ] || continue
    mkdir -p /run/rigs/trust
    cd /run/rigs/trust
    printf %s "$AUTHORITY" | cat /run/rigs/host-authorities.crt - |
        awk '/BEGIN/ { n++; print "-A -n rigs-" n " -t C,, -a -i " n >"batch" } n { print >n }'
    certutil -B -d "sql:$database" -i batch
done
printf %s. "$AUTHORITY" >/run/rigs/trusted
