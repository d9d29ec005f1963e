apiVersion: netready/v1
kind: Cases
given:
  cni: {name: gke-pod-network, type: ptp, ipam: {type: host-local, subnet: 10.244.0.0/24}}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  peers:
    node-2: {addresses: 192.168.1.11, podCIDRs: 10.244.1.0/24}
  links:
    eth0: {addresses: 192.168.1.10/32}
    veth1234: {kind: veth}
  routes: [192.168.1.1 dev eth0, default via 192.168.1.1, 10.244.0.5 dev veth1234]
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: a pod has lost its route
    without: {routes: 10.244.0.5}
    expect: {ready: true, probes: {pod-routes: warn}}
  - name: no route leads to the VPC
    without: {routes: default}
    expect: {ready: false, probes: {node/peer-routes: fail}}
