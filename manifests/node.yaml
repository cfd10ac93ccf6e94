# Node.js 26 with pnpm: rigctl run --image node -- pnpm --version
apiVersion: rigs.dev/v1alpha1
kind: RigImage
metadata:
  name: node
spec:
  from: node:26-trixie
  run:
    - npm install --global pnpm
