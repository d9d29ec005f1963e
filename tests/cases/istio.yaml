apiVersion: netready/v1
kind: Cases
given:
  cni:
    plugins: [{type: other-cni}, {type: istio-cni, cni_agent_run_dir: /var/run/istio-cni}]
  files: {/var/run/istio-cni/istio-cni-kubeconfig: {token: valid}}
  daemons: {/var/run/istio-cni/log.sock: {http: {}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: after a reboot, the token is gone
    without: {files: /var/run/istio-cni, daemons: /var/run/istio-cni/log.sock}
    expect: {ready: false, probes: {token: fail, agent: warn}}
  - name: the ambient mesh has no agent
    given:
      cni:
        plugins: [{type: other-cni}, {type: istio-cni, cni_agent_run_dir: /var/run/istio-cni, ambient_enabled: true}]
    expect: {ready: true, probes: {ambient: {result: warn, reason: MeshAgentUnreachable}, agent: absent}}
