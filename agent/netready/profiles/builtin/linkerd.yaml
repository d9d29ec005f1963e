# If Linkerd's plugin is missing from the CNI config, that is a fault only if cni.requirePlugins names it.
# Sources are in linkerd/linkerd2-proxy-init.
# Not seen: its installer, and a revoked token. So this profile never makes CNIPluginReady True.
apiVersion: netready/v1
kind: Profile
name: linkerd
podSelector: k8s-app=linkerd-cni
match: {pluginType: linkerd-cni}
probes:
  # Linkerd's CNI plugin reads every new pod with this kubeconfig, in the mesh or not (cni-plugin/main.go). Its
  # installer renews the token (internal/cni/run.go), but a valid token does not show that the installer still runs.
  - name: token
    condition: CNIPluginReady
    liveness: true
    vouches: false
    overruledBy: sandbox
    when: {config: {kubernetes.kubeconfig: "/*"}}
    token: {kubeconfig: "${config.kubernetes.kubeconfig}"}
