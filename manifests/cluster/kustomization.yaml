# kubectl apply -k manifests/cluster. docs/fleet.md explains each part.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../crds
  - hosts.yaml
  - people.yaml
  - admission.yaml
  - daemonset.yaml
# Name the registry to which you pushed the Containerfile's image.
images:
  - {name: rigs, newName: registry.example/rigs, newTag: 0.1.0}
