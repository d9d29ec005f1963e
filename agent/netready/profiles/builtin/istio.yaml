# Its absence from the chain is a fault only if cni.requirePlugins names it. Sources are in istio/istio.
apiVersion: netready/v1
kind: Profile
name: istio
match: {pluginType: istio-cni}
probes:
  # Every ADD loads it, for pods outside the mesh too (cni/pkg/plugin/{plugin,kubernetes}.go).
  # After a reboot it is gone until the node agent is back.
  - name: token
    condition: CNIPluginReady
    liveness: true
    when: {config: {cni_agent_run_dir: "/*"}}
    token: {kubeconfig: "${config.cni_agent_run_dir}/istio-cni-kubeconfig"}
  # Only pods in the ambient mesh need it.
  - name: ambient
    condition: CNIPluginReady
    severity: warn
    when: {config: {ambient_enabled: true}}
    socket: {path: "${config.cni_agent_run_dir:-/var/run/istio-cni}/pluginevent.sock"}
