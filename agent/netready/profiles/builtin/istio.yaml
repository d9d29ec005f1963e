# If Istio's plugin is missing from the CNI config, that is a fault only if cni.requirePlugins names it.
# Sources are in istio/istio.
apiVersion: netready/v1
kind: Profile
name: istio
podSelector: k8s-app=istio-cni-node
match: {pluginType: istio-cni}
probes:
  # Every ADD loads it, for pods outside the mesh too (cni/pkg/plugin/{plugin,kubernetes}.go).
  # After a reboot it is gone until the node agent is back. A trial pod in an excluded namespace never uses the
  # token, so it clears nothing.
  - name: token
    condition: CNIPluginReady
    liveness: true
    vouches: false
    overruledBy: nothing
    when: {config: {cni_agent_run_dir: "/*"}}
    token: {kubeconfig: "${config.cni_agent_run_dir}/istio-cni-kubeconfig"}
  # Only pods in the ambient mesh need it. Its 404 shows that it runs (cni/pkg/nodeagent/cni-watcher.go).
  - name: ambient
    condition: CNIPluginReady
    severity: warn
    when: {config: {ambient_enabled: true}}
    http:
      url: http://localhost/
      socket: "${config.cni_agent_run_dir:-/var/run/istio-cni}/pluginevent.sock"
      status: [200, 404]
    reason: MeshAgentUnreachable
    remedy: &see See whether the istio-cni-node pod on this node is running, and read its log.
  # With sidecars no ADD needs the agent, but it renews the token. Its readiness port is not on the host's
  # network, so its log server is asked (cni/pkg/log/uds.go).
  - name: agent
    condition: CNIPluginReady
    severity: warn
    when: {config: {cni_agent_run_dir: "/*", ambient_enabled: ["", false]}}
    http: {url: "http://localhost/", socket: "${config.cni_agent_run_dir}/log.sock", status: [200, 404]}
    reason: MeshAgentUnreachable
    remedy: *see
