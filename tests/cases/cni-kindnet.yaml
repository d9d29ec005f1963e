apiVersion: netready/v1
kind: Cases
given:
  cni: {name: kindnet, type: cni-kindnet, ranges: [10.244.0.0/24]}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  peers:
    node-2: {addresses: 192.168.1.11, podCIDRs: 10.244.1.0/24}
  links:
    eth0: {addresses: 192.168.1.10/24}
    knet1234: {kind: veth}
  routes: [default via 192.168.1.1, 10.244.1.0/24 via 192.168.1.11, 10.244.0.5 dev knet1234]
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: a peer behind a gateway gets no route
    without: {routes: 10.244.1.0/24}
    given: {peers: {node-2: {addresses: 192.168.2.11}}}
    expect: {ready: true}
  - name: the route to the peer is gone
    without: {routes: 10.244.1.0/24}
    expect: {ready: false, probes: {peer-routes: fail}}
  - name: a pod has lost its route
    without: {routes: 10.244.0.5}
    expect: {probes: {pod-routes: warn}}
  - name: forwarding is off
    given: {sysctls: {net.ipv4.ip_forward: 0}}
    expect: {ready: false, probes: {forwarding: fail}}
