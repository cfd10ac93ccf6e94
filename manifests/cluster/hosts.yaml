# What a daemon may do: Rigs' own records, their events, workspaces, and its Leases. It reads no Secret and runs no Pod.
apiVersion: v1
kind: Namespace
metadata:
  name: rigs-system
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: rigs-host, namespace: rigs-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rigs-host}
rules:
  # A daemon writes these for the holders of its tokens.
  - apiGroups: [rigs.dev]
    resources:
      - conversations
      - devdomains
      - egressallowlists
      - portforwards
      - rigapprovals
      - righosts
      - rigimages
      - rigpolicies
      - rigs
      - rigsnapshots
      - rigtokens
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [rigs.dev]
    resources: ["*/status"]
    verbs: [patch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch, create]
  # admission.yaml keeps it from changing a namespace that it did not make.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rigs-host}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rigs-host}
subjects:
  - {kind: ServiceAccount, name: rigs-host, namespace: rigs-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "rigs:hosts"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rigs-host, namespace: rigs-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rigs-host, namespace: rigs-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rigs-host}
subjects:
  - {kind: ServiceAccount, name: rigs-host, namespace: rigs-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "rigs:hosts"}
