# Ubuntu, with the baseline tools and ripgrep: rigctl run --image ubuntu -- rg --version
apiVersion: rigs.dev/v1alpha1
kind: RigImage
metadata:
  name: ubuntu
spec:
  from: ubuntu:24.04
  packages: [ripgrep]
