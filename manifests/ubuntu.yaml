# A custom image. It is validated and stored, and no rig can boot it yet.
apiVersion: rigs.dev/v1alpha1
kind: RigImage
metadata:
  name: ubuntu
spec:
  from: ubuntu:24.04
  packages: [ripgrep]
