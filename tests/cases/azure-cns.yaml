apiVersion: netready/v1
kind: Cases
given:
  cni: {name: azure, type: azure-vnet, ipam: {type: azure-cns}}
  daemons:
    127.0.0.1:10090: {http: {}}
    127.0.0.1:10092: {http: {/readyz: 200}}
cases:
  - name: healthy
    expect: {ready: true, others: pass, probes: {ready-default-port: skipped}}
  - name: CNS has gone
    without: {daemons: "127.0.0.1:10090"}
    expect: {ready: false, probes: {cns: fail}}
  - name: azure-cns names no binary
    without: {plugins: azure-cns}
    expect: {ready: true}
  - name: CNS is frozen
    given: {daemons: {"127.0.0.1:10090": {state: frozen}}}
    expect: {ready: false, probes: {cns: pass, cns-api: fail}}
  - name: CNS is still starting
    given: {daemons: {"127.0.0.1:10092": {http: {/readyz: 500}}}}
    expect: {ready: false, probes: {ready: fail}}
  - name: CNS is still starting, on its default port
    without: {daemons: "127.0.0.1:10092"}
    given: {daemons: {"127.0.0.1:9090": {http: {/readyz: 500}}}}
    expect: {ready: false, probes: {ready: skipped, ready-default-port: fail}}
