# Do not set `namespace`, `namePrefix` or `nameSuffix` over this. The admission policies name the service
# account in expressions that kustomize cannot rewrite, and would silently stop matching it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - netready.yaml
images:
  - name: registry.example.com/netready
    newName: registry.example.com/netready  # where you pushed the image
