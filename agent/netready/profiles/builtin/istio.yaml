# If Istio's plugin is missing from the CNI config, that is a fault only if cni.requirePlugins names it.
# Sources are in istio/istio.
apiVersion: netready/v1
kind: Profile
name: istio
podSelector: k8s-app=istio-cni-node
match: {pluginType: istio-cni}
probes:
  # Istio's CNI plugin loads this kubeconfig for every new pod, in the mesh or not
  # (cni/pkg/plugin/{plugin,kubernetes}.go). After a reboot the file is gone until Istio's node agent is back. A trial
  # pod in an excluded namespace never uses the token, so it cannot overrule a failure.
  - name: token
    condition: CNIPluginReady
    liveness: true
    vouches: false
    overruledBy: nothing
    when: {config: {cni_agent_run_dir: "/*"}}
    token: {kubeconfig: "${config.cni_agent_run_dir}/istio-cni-kubeconfig"}
  # Only pods in the ambient mesh need this socket of Istio's node agent. A 404 from it shows that the agent runs
  # (cni/pkg/nodeagent/cni-watcher.go).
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
  # With sidecars a new pod does not need Istio's node agent, but that agent renews the plugin's token. Its readiness
  # port is not on the host's network, so its log socket is asked instead (cni/pkg/log/uds.go).
  - name: agent
    condition: CNIPluginReady
    severity: warn
    when: {config: {cni_agent_run_dir: "/*", ambient_enabled: ["", false]}}
    http: {url: "http://localhost/", socket: "${config.cni_agent_run_dir}/log.sock", status: [200, 404]}
    reason: MeshAgentUnreachable
    remedy: *see
