# Apply daemonset/manifests/namespace.yaml too: createNamespace would not set its Pod Security label.
# Deleting this runs the cleanup Job, unless it is suspended. Delete the namespace only afterwards.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: netready, namespace: flux-system}
spec:
  interval: 30m
  # The default name would be netready-netready. Changing the name later uninstalls the release.
  releaseName: netready
  targetNamespace: netready
  chart:
    spec:
      chart: daemonset/chart
      # Otherwise a chart from Git is taken up only when its version changes.
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: netready}
  # The default waits for every pod, so one broken node fails the release. Leave this out if your Flux lacks it.
  waitStrategy: {name: legacy}
  # Retry a failed install. Remediating by an uninstall would take the taints off broken nodes.
  install: {strategy: {name: RetryOnFailure}}
  driftDetection: {mode: enabled}
  # If you use postBuild substitution, write a profile's ${node.name} as $${node.name}, or Flux empties it.
  values:
    image: {repository: registry.example.com/netready, tag: TAG}
    preset: kubeadm
    # Remove this once `netready nodes --fail` and `netready preflight` pass.
    config: {taints: {enabled: false}}
