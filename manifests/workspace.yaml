# A workspace for a team, with its guardrails and limits.
apiVersion: v1
kind: Namespace
metadata:
  name: review
---
apiVersion: rigs.dev/v1alpha1
kind: RigPolicy
metadata:
  name: careful
  namespace: review
spec:
  guardrails:
    - {class: packageInstall, decision: ask}
    - {class: hostAccess, decision: deny}
  limits: {rigs: 10, ttl: 8h, memory: 4Gi}
