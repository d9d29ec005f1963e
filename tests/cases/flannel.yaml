apiVersion: netready/v1
kind: Cases
given:
  cni: {name: cbr0, type: flannel, delegate: {isDefaultGateway: true}}
  files:
    /run/flannel/subnet.env: |
      FLANNEL_NETWORK=10.244.0.0/16
      FLANNEL_SUBNET=10.244.0.1/24
      FLANNEL_MTU=1450
      FLANNEL_IPMASQ=true
  node:
    addresses: 192.168.1.10
    podCIDRs: 10.244.0.0/24
    annotations:
      flannel.alpha.coreos.com/backend-type: vxlan
      flannel.alpha.coreos.com/backend-data: {VNI: 1, VtepMAC: "02:00:00:00:00:0a"}
      flannel.alpha.coreos.com/public-ip: 192.168.1.10
      flannel.alpha.coreos.com/kube-subnet-manager: true
  peers:
    node-2:
      addresses: 192.168.1.11
      podCIDRs: 10.244.1.0/24
      annotations:
        flannel.alpha.coreos.com/backend-type: vxlan
        flannel.alpha.coreos.com/backend-data: {VNI: 1, VtepMAC: "02:00:00:00:00:0b"}
        flannel.alpha.coreos.com/public-ip: 192.168.1.11
  links:
    eth0: {addresses: 192.168.1.10/24}
    flannel.1:
      kind: vxlan
      vni: 1
      local: 192.168.1.10
      mtu: 1450
      mac: "02:00:00:00:00:0a"
      addresses: 10.244.0.0/32
      neighbours: {10.244.1.0: "02:00:00:00:00:0b"}
      fdb: {"02:00:00:00:00:0b": 192.168.1.11}
  routes: |
    default via 192.168.1.1 dev eth0 proto dhcp src 192.168.1.10 metric 100
    10.244.1.0/24 via 10.244.1.0 dev flannel.1 onlink
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: flanneld has not written its lease
    without: {files: /run/flannel}
    expect: {ready: false, probes: {subnet-file: fail}}
  - name: the lease is for another range
    given: {node: {podCIDRs: 10.244.7.0/24}}
    expect: {ready: false, probes: {pod-range: fail, overlay-address: fail}}
  - name: the overlay link is gone
    without: {links: flannel.1}
    expect:
      conditions: {InterfacesReady: false, RoutesReady: unknown}
      probes: {overlay: {result: fail, reason: LinkMissing}}
  - name: the overlay does not forward
    given: {sysctls: {net.ipv4.conf.flannel.1.forwarding: 0}}
    expect: {ready: false, probes: {overlay-forwarding: fail}}
  - name: the route to the peer is gone
    without: {routes: 10.244.1.0/24}
    expect: {ready: false, probes: {peer-routes: {result: fail, reason: PeerRoutesMissing}}}
  - name: the route is gone for less than failAfter
    after: healthy
    lasting: 9s
    without: {routes: 10.244.1.0/24}
    expect: {ready: true, probes: {peer-routes: fail}}
  - name: the route is gone for failAfter
    after: healthy
    lasting: 10s
    without: {routes: 10.244.1.0/24}
    expect: {ready: false}
  - name: a peer that has just joined is not routed yet
    without: {routes: 10.244.1.0/24}
    given: {peers: {node-2: {readyFor: 10s}}}
    expect: {ready: true, probes: {peer-routes: skipped}}
  - name: the FDB entry is gone
    without: {fdb: "02:00:00:00:00:0b"}
    expect: {ready: false, probes: {peer-routes: {result: fail, reason: PeerEntriesWrong, message: FDB}}}
  - name: the neighbour entry is stale
    given: {links: {flannel.1: {neighbours: {10.244.1.0: "02:00:00:00:00:ff"}}}}
    expect: {ready: false, probes: {peer-routes: {result: fail, reason: PeerEntriesWrong}}}
  - name: host-gw
    without: {links: flannel.1}
    given:
      node: &host-gw {annotations: {flannel.alpha.coreos.com/backend-type: host-gw}}
      peers: {node-2: *host-gw}
      routes: 10.244.1.0/24 via 192.168.1.11
    expect: {ready: true, others: pass, probes: {overlay: absent, peer-routes: pass}}
  - name: WireGuard
    without: {links: flannel.1}
    given:
      node: &wireguard {annotations: {flannel.alpha.coreos.com/backend-type: wireguard}}
      peers: {node-2: *wireguard}
      links: {flannel-wg: {kind: wireguard}}
      routes: 10.244.0.0/16 dev flannel-wg
    expect: {ready: true, others: pass, probes: {wireguard: pass, wireguard-routes: pass}}
  - name: WireGuard without its route
    without: {links: flannel.1}
    given: {node: *wireguard, peers: {node-2: *wireguard}, links: {flannel-wg: {kind: wireguard}}}
    expect: {ready: false, probes: {wireguard-routes: fail}}
  - name: WireGuard without its link
    without: {links: flannel.1}
    given: {node: *wireguard}
    expect: {ready: false, probes: {wireguard: fail}}
  - name: peers are told an old address
    given: {node: {annotations: {flannel.alpha.coreos.com/public-ip: 192.168.1.99}}}
    expect: {probes: {overlay-published: warn}}
  - name: IPv6, with neither an address nor a route on its link
    given: &dual-stack
      files:
        /run/flannel/subnet.env: |
          FLANNEL_NETWORK=10.244.0.0/16
          FLANNEL_SUBNET=10.244.0.1/24
          FLANNEL_IPV6_NETWORK=fd00:244::/56
          FLANNEL_IPV6_SUBNET=fd00:244::1/64
          FLANNEL_MTU=1450
          FLANNEL_IPMASQ=true
      node:
        podCIDRs: [10.244.0.0/24, "fd00:244::/64"]
        annotations: {flannel.alpha.coreos.com/public-ipv6: "fd00:1::10"}
      peers:
        node-2:
          podCIDRs: [10.244.1.0/24, "fd00:244:0:1::/64"]
          annotations: {flannel.alpha.coreos.com/public-ipv6: "fd00:1::11"}
      links: {flannel-v6.1: {kind: vxlan}}
    expect:
      ready: false
      probes: {overlay-ipv6: pass, overlay-address-ipv6: fail, peer-routes: pass, peer-routes-ipv6: fail}
  - name: IPv6, without its link
    given: {<<: *dual-stack, links: {}}
    expect: {ready: false, probes: {overlay: pass, overlay-ipv6: fail}}
