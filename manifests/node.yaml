# Node.js 22 with pnpm: rigctl run --image node -- pnpm --version
apiVersion: rigs.dev/v1alpha1
kind: RigImage
metadata:
  name: node
spec:
  from: node:22-bookworm
  run:
    - npm install --global pnpm
