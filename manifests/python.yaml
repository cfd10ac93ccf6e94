# Python 3.13 with uv: rigctl run --image python -- uv --version
apiVersion: rigs.dev/v1alpha1
kind: RigImage
metadata:
  name: python
spec:
  from: python:3.13-slim
  run:
    - pip install --no-cache-dir uv
