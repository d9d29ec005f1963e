# For Argo CD 2.10 or later. No agent changes an object of the chart, so ignoreDifferences is not needed.
# A dead node, or a canary that cannot start, keeps this Application in Progressing. So do not put the CNI in a
# later sync wave, where it would wait for canaries that need it.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: netready
  namespace: argocd
  # Without a finalizer the agents stay. The foreground one can wait for ever for a canary on a broken node.
  finalizers: [resources-finalizer.argocd.argoproj.io/background]
spec:
  # It must allow cluster-scoped objects, and Roles in `default` and in the namespaces of any attachments.
  project: default
  # The cleanup Job is a PostDelete hook, rendered from here when the Application is deleted. Keep the source
  # until it is done. While it fails, the Application stays, with a DeletionError.
  source:
    repoURL: https://git.example.com/netready.git
    targetRevision: COMMIT
    path: daemonset/chart
    helm:
      valuesObject:
        image: {repository: registry.example.com/netready, tag: TAG}
        preset: kubeadm
        # Remove this once `netready nodes --fail` and `netready preflight` pass.
        config: {taints: {enabled: false}}
  destination: {server: https://kubernetes.default.svc, namespace: netready}
  syncPolicy:
    # Without pruning, a policy that you turn off stays, and can go on gating Nodes.
    automated: {prune: true}
    syncOptions: [CreateNamespace=true]
    managedNamespaceMetadata:
      labels: {pod-security.kubernetes.io/enforce: privileged}
