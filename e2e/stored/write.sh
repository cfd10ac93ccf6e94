#!/usr/bin/env bash
# write.sh RIGCTL NAME: keeps a data directory written by that binary as NAME.tar.gz, for e2e/tests/records/stored.rs.
# Run it when a stored format changes, and never replace an older one. It holds no live machine: one pins its image.
set -euo pipefail

rigctl=$(realpath "$1")
archive=$(realpath "$(dirname "$0")")/$2.tar.gz
# Records name their worktree by its whole path.
place=/tmp/rigs-stored
export RIG_HOME=$place/home RIG_ALLOW_EMULATION=1 GIT_CONFIG_GLOBAL=/dev/null
mkdir "$place"
trap '"$rigctl" stop; rm -rf "$place"' EXIT
git init -q --template= --initial-branch=main "$place/project"
cd "$place/project"
git config user.name Ann
git config user.email ann@example.com
echo one >file
git add file
git commit -qm Start

"$rigctl" patch righost local -p '{"spec": {"spares": 0, "closedRetention": "876000h", "logRetention": "876000h"}}'
"$rigctl" workspace create team
"$rigctl" token create ann --role member -n team >"$place/ann.token"
"$rigctl" apply -f - <<'END'
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata: {name: dev, labels: {app: shop}}
spec: {surface: terminal, conversation: talk, worktree: {path: .}, env: {NAME: é}, setup: [echo set up], egressBaseline: false}
---
apiVersion: rigs.dev/v1alpha1
kind: EgressAllowlist
metadata: {name: shop}
spec: {rigSelector: {matchLabels: {app: shop}}, allow: [{host: api.example.com}]}
---
apiVersion: rigs.dev/v1alpha1
kind: PortForward
metadata: {name: web}
spec: {rig: dev, port: 3000}
---
apiVersion: rigs.dev/v1alpha1
kind: DevDomain
metadata: {name: shop}
spec: {domain: shop.test, rig: dev, port: 3000}
---
apiVersion: rigs.dev/v1alpha1
kind: RigPolicy
metadata: {name: default}
spec: {guardrails: [{class: networkEgress, decision: ask}], limits: {rigs: 5}}
END
"$rigctl" wait dev --for ready --timeout 15m
"$rigctl" exec dev -- sh -c 'echo two >file; git commit -qam Work; echo three >file'
"$rigctl" close dev
"$rigctl" audit dev -o json >"$place/audit.jsonl"
for kind in rigs egressallowlists portforwards devdomains rigpolicies conversations righosts; do
    "$rigctl" get "$kind" -o json
done >"$place/records.json"
"$rigctl" stop
tar -czf "$archive" -C "$place" --owner=0 --group=0 --exclude={ballast,daemon.log,'*.lock','*.key','*.crt','*.pem',admin.token,port} .
