# The primary network, to which Multus delegates, is judged by its own profile.
# Sources are in k8snetworkplumbingwg/multus-cni.
# Not seen: a primary network that a NetworkAttachmentDefinition names, and a revoked token.
apiVersion: netready/v1
kind: Profile
name: multus
podSelector: app=multus
match: {pluginType: [multus, multus-shim]}
probes:
  # Multus's thin plugin reads every new pod with this kubeconfig, and waits for the readiness indicator file
  # (pkg/multus/multus.go).
  - name: token
    condition: CNIPluginReady
    when: {pluginType: multus, config: {kubeconfig: "/*"}}
    token: {kubeconfig: "${config.kubeconfig}"}
  - name: readiness-indicator
    condition: CNIPluginReady
    when: {pluginType: multus, config: {readinessindicatorfile: "/*"}}
    file: {path: "${config.readinessindicatorfile}"}
  # In Multus's thick mode, multus-shim only passes each call on to the daemon (pkg/server/api/shim.go).
  - name: daemon
    condition: CNIPluginReady
    when: {pluginType: multus-shim}
    socket: {path: "${config.daemonSocketDir:-/run/multus}/multus.sock", hostNetwork: true}
  # The kernel accepts connections even for a frozen daemon, so a request is sent too. A 404 or 405 passes, as early
  # versions of Multus refuse a GET.
  - name: health
    condition: CNIPluginReady
    requires: daemon
    when: {pluginType: multus-shim}
    http: {socket: "${config.daemonSocketDir:-/run/multus}/multus.sock", url: "http://multus/healthz", status: [200, 404, 405]}
