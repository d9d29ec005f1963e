apiVersion: netready/v1
kind: Cases
given:
  cni:
    name: kindnet
    type: ptp
    ipam: {type: host-local, ranges: [[{subnet: 10.244.0.0/24}], [{subnet: "fd00:244::/64"}]]}
  node: {addresses: [192.168.1.10, "fd00:1::10"], podCIDRs: [10.244.0.0/24, "fd00:244::/64"]}
  peers:
    node-2: {addresses: [192.168.1.11, "fd00:1::11"], podCIDRs: [10.244.1.0/24, "fd00:244:0:1::/64"]}
  links:
    eth0: {addresses: [192.168.1.10/24, "fd00:1::10/64"]}
  routes: |
    default via 192.168.1.1
    default via fd00:1::1
    10.244.1.0/24 via 192.168.1.11
    fd00:244:0:1::/64 via fd00:1::11
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the IPv6 route to the peer is gone
    without: {routes: "fd00:244:0:1::/64"}
    expect: {ready: false, probes: {peer-routes: pass, peer-routes-ipv6: fail}}
  - name: the config is from before the Node's range changed
    given: {node: {podCIDRs: [10.244.7.0/24, "fd00:244::/64"]}}
    expect: {ready: false, probes: {pod-range: fail}}
