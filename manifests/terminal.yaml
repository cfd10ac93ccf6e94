# The smallest useful rig: a Debian microVM with git, curl, a C compiler and Python.
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata:
  name: terminal
spec:
  surface: terminal
  resources: {memory: 512Mi}
  ttl: 1h
  env:
    GREETING: Hello from a microVM
