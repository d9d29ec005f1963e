apiVersion: netready/v1
kind: Cases
given:
  cni:
    type: multus
    kubeconfig: /etc/cni/net.d/multus.d/multus.kubeconfig
    readinessindicatorfile: /run/other/ready
    delegates: [{cniVersion: 1.0.0, name: pods, type: other-cni}]
  files:
    /etc/cni/net.d/multus.d/multus.kubeconfig: {token: valid}
    /run/other/ready: ""
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the token has expired
    given: {files: {/etc/cni/net.d/multus.d/multus.kubeconfig: {token: expired}}}
    expect: {ready: false, probes: {token: fail}}
  - name: the primary network is not ready
    without: {files: /run/other/ready}
    expect: {ready: false, probes: {readiness-indicator: fail}}
  - name: thick
    given:
      cni: &thick {type: multus-shim}
      daemons: {/run/multus/multus.sock: {http: {/healthz: 200}}}
    expect: {ready: true, probes: {daemon: pass, health: pass, token: absent}}
  - name: thick, with no daemon
    given: {cni: *thick}
    expect: {ready: false, probes: {daemon: fail}}
  - name: thick, with a frozen daemon
    given: {cni: *thick, daemons: {/run/multus/multus.sock: {state: frozen}}}
    expect: {ready: false, probes: {daemon: pass, health: fail}}
