# The roles of people who use kubectl. Bind them in a workspace:
#   kubectl create rolebinding ann --clusterrole rigs-member --user ann -n team
# There is none for agents, which go through a daemon.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rigs-member}
rules:
  - apiGroups: [rigs.dev]
    resources: [conversations, devdomains, egressallowlists, portforwards, rigimages, rigs, rigsnapshots]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # An approval is answered with rigctl, which records by whom.
  - apiGroups: [rigs.dev]
    resources: [rigapprovals, rigpolicies]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rigs-admin}
rules:
  - apiGroups: [rigs.dev]
    resources:
      - conversations
      - devdomains
      - egressallowlists
      - portforwards
      - rigimages
      - rigpolicies
      - rigs
      - rigsnapshots
      - rigtokens
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [rigs.dev]
    resources: [rigapprovals]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
