# Saves the rig of shop.yaml as it runs, and opens a copy of it for one conversation.
apiVersion: rigs.dev/v1alpha1
kind: RigSnapshot
metadata:
  name: shop-serving
spec:
  rig: shop
---
apiVersion: rigs.dev/v1alpha1
kind: Conversation
metadata:
  name: pr-17
---
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata:
  name: shop-pr-17
spec:
  surface: terminal
  fromSnapshot: shop-serving
  conversation: pr-17
