apiVersion: netready/v1
kind: Cases
given:
  cni: {type: bridge, bridge: kube-bridge, isDefaultGateway: true, ipam: {type: host-local, subnet: 10.244.0.0/24}}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  peers:
    node-2: {addresses: 192.168.1.11, podCIDRs: 10.244.1.0/24}
  links:
    eth0: {addresses: 192.168.1.10/24}
  routes: [default via 192.168.1.1, 10.244.1.0/24 via 192.168.1.11 proto 17]
  daemons: {"0.0.0.0:20244": {http: {/healthz: 200}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: a controller has stopped
    given: {daemons: {"0.0.0.0:20244": {http: {/healthz: 500}}}}
    expect: {ready: false, probes: {health: fail}}
  - name: iBGP may be off
    without: {routes: 10.244.1.0/24}
    expect: {ready: true, probes: {peer-routes: warn}}
  - name: the route to the peer has gone
    after: healthy
    without: {routes: 10.244.1.0/24}
    expect: {ready: false, probes: {peer-routes: fail}}
