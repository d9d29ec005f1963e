apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Where kustomize takes a FlowSchema for namespaced, it follows its subject only within one namespace.
namespace: netready
resources:
  - namespace.yaml
  - netready.yaml
configurations:
  - references.yaml
images:
  - name: registry.example.com/netready
    newName: registry.example.com/netready  # where you pushed the image
