# A custom image. A Rig boots it with `image: ubuntu`.
apiVersion: rigs.dev/v1alpha1
kind: RigImage
metadata:
  name: ubuntu
spec:
  from: ubuntu:24.04
  packages: [ripgrep]
