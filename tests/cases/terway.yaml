apiVersion: netready/v1
kind: Cases
given:
  cni: {name: terway, type: terway}
  daemons: {/var/run/eni/eni.socket: {grpc: {}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: terwayd listens, and does not serve yet
    given: {daemons: {/var/run/eni/eni.socket: {state: frozen}}}
    expect: {ready: false, probes: {daemon: fail}}
