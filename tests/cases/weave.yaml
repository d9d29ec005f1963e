apiVersion: netready/v1
kind: Cases
given:
  cni: {name: weave, type: weave-net}
  links: {weave: {kind: bridge, carrier: false}}
  daemons: {"127.0.0.1:6784": {http: {/status: {text: "Status: ready"}}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the router is not ready
    given: {daemons: {"127.0.0.1:6784": {http: {/status: 503}}}}
    expect: {ready: false, probes: {router: fail}}
  - name: the allocator waits for its peers
    given: {daemons: {"127.0.0.1:6784": {http: {/status: {text: "Status: awaiting consensus"}}}}}
    expect: {ready: true, probes: {allocator: warn}}
  - name: the bridge is gone
    without: {links: weave}
    expect: {ready: false, probes: {bridge: fail}}
