apiVersion: netready/v1
kind: Cases
given:
  cni: {type: other-cni, ipam: {type: azure-ipam}}
  daemons:
    127.0.0.1:10090: {http: {}}
    127.0.0.1:10092: {http: {/readyz: 200}}
cases:
  - name: healthy
    expect: {ready: true, others: pass, probes: {ready-default-port: skipped}}
  - name: CNS has gone
    without: {daemons: "127.0.0.1:10090"}
    expect: {ready: false, probes: {cns: fail}}
  - name: its binary is gone
    without: {plugins: azure-ipam}
    expect: {ready: false, probes: {node/binaries: fail}}
