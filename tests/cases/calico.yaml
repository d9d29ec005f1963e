apiVersion: netready/v1
kind: Cases
given:
  cni:
    name: k8s-pod-network
    type: calico
    ipam: {type: calico-ipam}
    kubernetes: {kubeconfig: /etc/cni/net.d/calico-kubeconfig}
  files:
    /var/lib/calico/nodename: node-1
    /etc/cni/net.d/calico-kubeconfig: {token: valid}
  node:
    addresses: 192.168.1.10
    annotations:
      projectcalico.org/IPv4Address: 192.168.1.10/24
      projectcalico.org/IPv4VXLANTunnelAddr: 10.244.0.0
  peers:
    node-2:
      addresses: 192.168.1.11
      annotations:
        projectcalico.org/IPv4Address: 192.168.1.11/24
        projectcalico.org/IPv4VXLANTunnelAddr: 10.244.1.0
  links:
    eth0: {addresses: 192.168.1.10/24}
    cali1234: {kind: veth}
    vxlan.calico:
      kind: vxlan
      local: 192.168.1.10
      addresses: 10.244.0.0/32
      neighbours: {10.244.1.0: "66:00:00:00:00:0b"}
      fdb: {"66:00:00:00:00:0b": 192.168.1.11}
  routes:
    - default via 192.168.1.1
    - blackhole 10.244.0.0/26
    - 10.244.0.5 dev cali1234 scope link
    - 10.244.1.0/26 via 10.244.1.0 dev vxlan.calico onlink
  daemons:
    127.0.0.1:9099: {http: {/readiness: 200}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: calico-node has never run
    without: {files: /var/lib/calico}
    expect: {ready: false, probes: {nodename: {result: fail, remedy: 10-k8s-pod-network.conflist.off}}}
  - name: the token has expired
    given: {files: {/etc/cni/net.d/calico-kubeconfig: {token: expired}}}
    expect: {ready: false, probes: {token: {result: fail, reason: TokenExpired}}}
  - name: Felix's health port is off
    without: {daemons: "127.0.0.1:9099"}
    expect: {ready: true, probes: {felix: warn}}
  - name: Felix has gone
    after: healthy
    without: {daemons: "127.0.0.1:9099"}
    expect: {ready: false, probes: {felix: fail}}
  - name: the readiness gate is shut
    given:
      cni: {type: calico, ipam: {type: calico-ipam}, readiness_gates: ["http://localhost:9099/readiness"]}
      daemons: {"127.0.0.1:9099": {http: {/readiness: 503}}}
    expect: {ready: false, probes: {readiness-gate: fail, felix: absent}}
  - name: it advertises the wrong address
    given: {node: {annotations: {projectcalico.org/IPv4Address: 172.17.0.1/16}}}
    expect: {probes: {address: warn}}
  - name: no route covers the pods' gateway
    without: {routes: default}
    expect: {ready: false, probes: {gateway-route: {result: fail, reason: PodGatewayUnroutable}}}
  - name: a pod has lost its route
    without: {routes: 10.244.0.5}
    expect: {probes: {pod-routes: warn}}
  - name: forwarding is off
    given: {sysctls: {net.ipv4.ip_forward: 0}}
    expect: {ready: false, probes: {forwarding: fail}}
  - name: the VXLAN link is down
    given: {links: {vxlan.calico: {up: false}}}
    expect: {ready: false, probes: {vxlan: fail}}
  - name: the VXLAN link has lost its address
    given: {links: {vxlan.calico: {addresses: []}}}
    expect: {ready: true, probes: {vxlan-address: warn}}
  - name: the route to the peer is gone
    after: healthy
    without: {routes: 10.244.1.0/26}
    expect: {ready: false, probes: {vxlan-routes: fail, block-routes: fail}}
  - name: the FDB entry is gone
    without: {fdb: "66:00:00:00:00:0b"}
    expect: {ready: false, probes: {vxlan-entries: fail}}
  - name: IPIP
    without: &no-vxlan {links: vxlan.calico, annotations: projectcalico.org/IPv4VXLANTunnelAddr}
    given: &ipip
      node: {annotations: {projectcalico.org/IPv4IPIPTunnelAddr: 10.244.0.0}}
      peers: {node-2: {annotations: {projectcalico.org/IPv4IPIPTunnelAddr: 10.244.1.0}}}
      links: {tunl0: {kind: ipip, addresses: 10.244.0.0/32}}
      routes: 10.244.1.0/26 via 192.168.1.11 dev tunl0 proto bird onlink
      daemons: {/var/run/calico/bird.ctl: {bgp: {Mesh_192_168_1_11: established}}}
    expect: {ready: true, others: pass, probes: {bgp: pass, ipip: pass, ipip-routes: pass}}
  - name: IPIP whose routes have gone
    after: IPIP
    without: *no-vxlan
    given: {<<: *ipip, routes: []}
    expect: {ready: false, probes: {ipip-routes: fail}}
  - name: IPIP with its link down
    without: *no-vxlan
    given: {<<: *ipip, links: {tunl0: {kind: ipip, up: false}}}
    expect: {ready: false, probes: {ipip: fail}}
  - name: BGP with every session down
    without: *no-vxlan
    given: {daemons: {/var/run/calico/bird.ctl: {bgp: {Mesh_192_168_1_11: down, Global_192_168_1_1: down}}}}
    expect: {ready: false, probes: {bgp: fail, bgp-routes: warn}}
  - name: IPIP without its address
    without: *no-vxlan
    given: {<<: *ipip, links: {tunl0: {kind: ipip}}}
    expect: {ready: true, probes: {ipip-address: warn}}
  - name: IPv6, with no route to the peer
    given: &dual-stack
      node:
        podCIDRs: [10.244.0.0/24, "fd00:244::/64"]
        annotations: {projectcalico.org/IPv6VXLANTunnelAddr: "fd00:244::1"}
      peers:
        node-2:
          annotations: {projectcalico.org/IPv6Address: "fd00:1::11/64", projectcalico.org/IPv6VXLANTunnelAddr: "fd00:244:1::1"}
      links: {vxlan-v6.calico: {kind: vxlan}}
    expect: {ready: false, probes: {vxlan-ipv6: pass, vxlan-routes: pass, vxlan-routes-ipv6: fail}}
  - name: IPv6, with its link down
    given: {<<: *dual-stack, links: {vxlan-v6.calico: {kind: vxlan, up: false}}}
    expect: {ready: false, probes: {vxlan-ipv6: fail}}
  - name: for policy alone, with the peer's range in a black hole
    without: *no-vxlan
    given:
      cni: {type: calico, ipam: {type: host-local, subnet: usePodCidr}}
      node: {podCIDRs: 10.244.0.0/24}
      peers: {node-2: {podCIDRs: 10.244.1.0/24}}
      routes: blackhole 10.244.1.0/24
    expect: {ready: false, probes: {peer-routes: fail}}
