# A web project: a terminal that serves it, what it may connect to, and a local name for it.
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata:
  name: shop
  labels: {app: shop}
spec:
  surface: terminal
  ttl: 4h
  env:
    PORT: "3000"
    DEBUG: "true"
  setup:
    - echo 'Hello from a rig' > /tmp/index.html
  services:
    - name: web
      command: python3 -m http.server "$PORT" --directory /tmp
---
apiVersion: rigs.dev/v1alpha1
kind: EgressAllowlist
metadata:
  name: shop
spec:
  rigSelector:
    matchLabels: {app: shop}
  allow:
    - host: api.example.com
    - host: "*.example.org"
    - preset: forges
    - {host: git.corp.example, ports: [22, 443], private: true}
    - {host: db.example, ports: [5432], address: 127.0.0.1}
    - {cidr: 203.0.113.0/24, ports: [443]}
---
apiVersion: rigs.dev/v1alpha1
kind: PortForward
metadata:
  name: shop
spec: {rig: shop, port: 3000}
---
apiVersion: rigs.dev/v1alpha1
kind: DevDomain
metadata:
  name: shop
spec: {domain: shop.test, rig: shop, port: 3000}
