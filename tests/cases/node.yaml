apiVersion: netready/v1
kind: Cases
given:
  cni:
    cniVersion: 1.1.0
    name: pods
    plugins:
      - {type: bridge, bridge: cni0, isGateway: true, ipam: {type: host-local, subnet: 10.244.0.0/24}}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  peers:
    node-2: {addresses: 192.168.1.11, podCIDRs: 10.244.1.0/24}
  cluster: {apiAddresses: 192.168.1.2, serviceCIDRs: 10.96.0.0/12}
  links:
    eth0: {addresses: 192.168.1.10/24}
    cni0: {kind: bridge, addresses: 10.244.0.1/24}
    veth1a2b3c4d: {kind: veth, master: cni0}
  routes:
    - default via 192.168.1.1
    - 10.244.1.0/24 via 192.168.1.11
  files: {/var/lib/cni/networks/pods/10.244.0.2: abc}
  sysctls:
    net.netfilter.nf_conntrack_count: 100
    net.netfilter.nf_conntrack_max: 131072
cases:
  - name: healthy
    expect: {ready: true, others: [pass, skipped]}
  - name: no pod has made the bridge yet
    without: {links: [cni0, veth1a2b3c4d]}
    expect: {ready: true, others: [pass, skipped]}
  - name: without a cluster
    without: {cluster: true}
    expect: {ready: true, probes: {peer-routes: {result: skipped, reason: NoCluster}}}
  - name: loopback is down
    given: {links: {lo: {up: false}}}
    expect: {conditions: {HostNetworkReady: false}, probes: {loopback: fail}}
  - name: the uplink has no carrier
    given: {links: {eth0: {carrier: false}}}
    expect: {ready: false, probes: {address: fail, api-server-route: fail}}
  - name: no route covers the Services
    without: {routes: default}
    expect: {ready: false, probes: {service-route: fail}}
  - name: no config
    without: {cni: true}
    expect: {ready: false, probes: {config: fail, binaries: unknown}}
  - name: the range is not one
    given:
      cni: {type: bridge, isGateway: true, ipam: {type: host-local, subnet: 10.244.0.0/33}}
    expect: {ready: false, probes: {config-values: fail}}
  - name: a required plugin is not in the chain
    given: {settings: {cni: {requirePlugins: [portmap]}}}
    expect: {ready: false, probes: {required-plugins: fail}}
  - name: the IPAM binary is gone
    without: {plugins: host-local}
    expect: {ready: false, probes: {binaries: {result: fail, reason: BinaryMissing, message: host-local}}}
  - name: the plugin is empty
    given: {files: {/opt/cni/bin/bridge: {executable: true}}}
    expect: {ready: false, probes: {binaries: {result: fail, reason: BinaryNotRunnable}}}
  - name: the plugin is too old
    given: {plugins: {bridge: {versions: [0.3.1, 0.4.0]}}}
    expect: {ready: false, probes: {versions: {result: fail, reason: VersionUnsupported}}}
  - name: the plugin says that it is not available
    given: {plugins: {bridge: {status: 50, message: no address left}}}
    expect: {ready: false, probes: {status: {result: fail, message: no address left}}}
  - name: a crash left an empty result
    given: {files: {/var/lib/cni/results/pods-abc-eth0: {age: 1h}}}
    expect: {ready: true, probes: {cache: warn}}
  - name: every address is leased
    given:
      cni:
        type: bridge
        isGateway: true
        ipam: {type: host-local, subnet: 10.244.0.0/24, rangeStart: 10.244.0.2, rangeEnd: 10.244.0.2}
    expect: {conditions: {IPAMReady: false}, probes: {free-addresses: fail}}
  - name: a running pod has no lease
    without: {files: /var/lib/cni/networks}
    expect: {ready: true, probes: {lease-records: warn}}
  - name: the bridge has another range's address
    given: {links: {cni0: {addresses: 10.244.9.1/24}}}
    expect: {conditions: {InterfacesReady: false}, probes: {bridge: fail}}
  - name: the bridge has lost its own route
    without: {routes: 10.244.0.0/24}
    expect: {ready: false, probes: {own-range-route: fail}}
  - name: a VPN takes the node's own pod range
    given:
      links: {tun0: {kind: tun}}
      routes: 10.244.0.0/24 dev tun0 table 52
      rules: lookup 52
    expect: {conditions: {RoutesReady: false}, probes: {own-range-route: fail}}
  - name: the peer's range is a black hole
    given: {routes: blackhole 10.244.1.0/24}
    expect: {conditions: {RoutesReady: false}, probes: {peer-routes: fail}}
  - name: the bridge does not forward
    given: {sysctls: {net.ipv4.conf.cni0.forwarding: 0}}
    expect: {conditions: {KernelReady: false}, probes: {forwarding: fail}}
  - name: the bridge ignores ARP
    given: {sysctls: {net.ipv4.conf.cni0.arp_ignore: 8}}
    expect: {conditions: {KernelReady: false}, probes: {gateway-arp: fail}}
  - name: bridged packets pass the firewall by
    given: {sysctls: {net.bridge.bridge-nf-call-iptables: 0}}
    expect: {ready: true, probes: {bridge-netfilter: warn}}
  - name: the conntrack table is full
    given: {sysctls: {net.netfilter.nf_conntrack_count: 131072}}
    expect: {probes: {conntrack: fail}}
  - name: the neighbour table is full
    given:
      sysctls: {net.ipv4.neigh.default.gc_thresh3: 1}
      links: {eth0: {neighbours: {192.168.1.1: {mac: "02:00:00:00:00:01", permanent: false}}}}
    expect: {ready: true, probes: {neighbour-table: warn}}
  - name: the API server is routed into the bridge
    given: {routes: 192.168.1.2 dev cni0}
    expect: {ready: false, probes: {own-traffic: fail}}
  - name: no rule looks up the main table
    without: {rules: lookup main}
    expect: {ready: false, probes: {policy-rules: fail}}
  - name: containerd's config is damaged
    given: {files: {/etc/containerd/config.toml: "version = 2\n[plugins\n"}}
    expect: {ready: true, probes: {runtime-config: warn}}
  - name: Podman's config comes first
    given:
      files:
        /etc/cni/net.d/00-podman.conflist:
          json:
            cniVersion: 1.0.0
            name: podman
            plugins: [{type: bridge, bridge: podman0, isGateway: true, ipam: {type: host-local, subnet: 10.88.0.0/16}}]
    expect: {ready: false, probes: {stray-config: fail, pod-range: warn}}
  - name: the leases' file system is read-only
    given: {files: {/var: {directory: true, storage: read-only}}}
    expect: {conditions: {IPAMReady: false}, probes: {lease-storage: fail}}
  - name: a peer has the same range
    given: {peers: {node-2: {podCIDRs: 10.244.0.0/24}}}
    expect: {ready: false, probes: {range-overlap: fail}}
  - name: the config has the whole cluster's range
    given: {cni: {type: bridge, isGateway: true, ipam: {type: host-local, subnet: 10.244.0.0/16}}}
    expect: {ready: false, probes: {range-width: fail}}
  - name: proxy ARP does not answer for the peers in a wide IPv6 subnet
    given: &wide-ipv6
      cni:
        type: bridge
        isGateway: true
        ipam: {type: host-local, subnet: "fd00:244::/48", rangeStart: "fd00:244::2", rangeEnd: "fd00:244::ff"}
      node: {addresses: "fd00:1::10", podCIDRs: "fd00:244::/64"}
      peers: {node-2: {addresses: "fd00:1::11", podCIDRs: "fd00:244:0:1::/64"}}
      links: {eth0: {addresses: [192.168.1.10/24, "fd00:1::10/64"]}, cni0: {addresses: "fd00:244::1/48"}}
      routes: ["fd00:244:0:1::/64 via fd00:1::11"]
      sysctls: {net.ipv4.conf.all.proxy_arp: 1}
    expect: {probes: {range-width-ipv6: fail}}
  - name: proxy NDP is on, and may answer for them
    given:
      <<: *wide-ipv6
      sysctls: {net.ipv6.conf.cni0.proxy_ndp: 1}
    expect: {probes: {range-width-ipv6: pass}}
  - name: pods have a larger MTU than the uplink
    given: {cni: {type: bridge, isGateway: true, mtu: 9000, ipam: {type: host-local, subnet: 10.244.0.0/24}}}
    expect: {ready: true, probes: {mtu: warn}}
  - name: IPv6 is off on the bridge, and the uplink ignores its router
    given:
      cni: {type: bridge, isGateway: true, ipam: {type: host-local, subnet: "fd00:244::/64"}}
      node: {addresses: "fd00:1::10", podCIDRs: "fd00:244::/64"}
      links: {eth0: {addresses: [192.168.1.10/24, "fd00:1::10/64"]}, cni0: {addresses: []}}
      sysctls: {net.ipv6.conf.cni0.disable_ipv6: 1, net.ipv6.conf.eth0.accept_ra: 1}
    expect: {ready: false, probes: {ipv6-enabled: fail, ipv6-default-route: warn}}
