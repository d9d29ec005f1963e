# Apply daemonset/manifests/namespace.yaml too: createNamespace would not set its Pod Security label.
# Deleting this runs the cleanup Job, unless it is suspended. Delete the namespace only afterwards.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: netready, namespace: flux-system}
spec:
  interval: 30m
  # Otherwise it is netready-netready. To change it later uninstalls the release.
  releaseName: netready
  targetNamespace: netready
  chart:
    spec:
      chart: daemonset/chart
      # Otherwise a chart from Git is taken up only when its version changes.
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: netready}
  # The default waits for every pod, so one broken node fails the release. A Flux without this field needs none.
  waitStrategy: {name: legacy}
  # Never remediate an install or an upgrade by uninstalling: that takes every taint off.
  install: {strategy: {name: RetryOnFailure}}
  driftDetection: {mode: enabled}
  # postBuild's substitution empties a profile's ${node.name}. Write $${node.name}.
  values:
    image: {repository: registry.example.com/netready, tag: TAG}
    preset: kubeadm
