# A daemon on each node with the label rigs.dev/enabled=true. A Pod's machines end with it, so a rollout closes the rigs.
apiVersion: v1
kind: ConfigMap
metadata: {name: rigs-kubeconfig, namespace: rigs-system}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: pod
    contexts:
      - {name: pod, context: {cluster: pod, user: pod}}
    clusters:
      - name: pod
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - {name: pod, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: rigs, namespace: rigs-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rigs}
  # So that a new image closes no rig by itself: drain a host, and then delete its Pod.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rigs}
    spec:
      serviceAccountName: rigs-host
      nodeSelector: {rigs.dev/enabled: "true"}
      # Forwards listen on the node's loopback.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Closing a rig rescues its work.
      terminationGracePeriodSeconds: 120
      containers:
        - name: rigs
          image: rigs
          args: [serve, --kubeconfig=/etc/rigs/kubeconfig, "--host-name=$(NODE)", "--peer-listen=0.0.0.0:7444"]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: peers, containerPort: 7444}
          readinessProbe:
            tcpSocket: {port: peers}
          # For /dev/kvm, and for the namespaces in which images are built and QEMU is confined.
          securityContext: {privileged: true}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rigs}
            - {name: kubeconfig, mountPath: /etc/rigs, readOnly: true}
      volumes:
        - {name: data, hostPath: {path: /var/lib/rigs, type: DirectoryOrCreate}}
        - {name: kubeconfig, configMap: {name: rigs-kubeconfig}}
