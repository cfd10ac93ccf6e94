# shellcheck shell=sh
# Makes the guest's browsers trust the host's certificate authorities, and $AUTHORITY, that of its dev domains, if any.
set -eu
cd /run/rigs
if [ -e trusted ]; then
    [ "$(cat trusted)" != "$AUTHORITY." ] || exit 0
    : >trust/batch
else
    mkdir -p trust
    awk '/BEGIN/ { n++; print "-A -n rigs-" n " -t C,, -a -i trust/" n } n { print >("trust/" n) }' \
        host-authorities.crt >trust/batch
fi
if [ "$AUTHORITY" ]; then
    printf %s "$AUTHORITY" >trust/domains
    echo "-A -n rigs-domains -t C,, -a -i trust/domains" >>trust/batch
    printf %s "$AUTHORITY" >>/etc/ssl/certs/ca-certificates.crt
fi

# WebKit reads that bundle. The others have a database.
for database in /home/rig/.pki/nssdb /home/rig/profile /home/rig/.mozilla/firefox/rig; do
    [ ! -e "$database/cert9.db" ] || certutil -B -d "sql:$database" -i trust/batch
done
printf %s. "$AUTHORITY" >trusted
