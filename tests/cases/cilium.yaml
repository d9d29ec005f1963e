apiVersion: netready/v1
kind: Cases
given:
  cni: {name: cilium, type: cilium-cni}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  peers:
    node-2: {addresses: 192.168.1.11, podCIDRs: 10.244.1.0/24}
  links:
    eth0: {addresses: 192.168.1.10/24}
    cilium_host: {kind: veth, addresses: 10.244.0.77/32}
    cilium_vxlan: {kind: vxlan}
    lxc1234: {kind: veth}
  routes:
    - default via 192.168.1.1
    - 10.244.0.0/24 via 10.244.0.77 dev cilium_host
    - 10.244.1.0/24 via 10.244.0.77 dev cilium_host mtu 1450
  daemons:
    127.0.0.1:9879: {http: {/healthz: 200}}
    /var/run/cilium/cilium.sock:
      http:
        /v1/healthz:
          json:
            routing: {inter-host-routing-mode: Tunnel, tunnel-protocol: vxlan}
            ipam: {status: "IPv4: 5/254 allocated from 10.244.0.0/24, "}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the agent has stopped
    given: {daemons: {/var/run/cilium/cilium.sock: {state: stopped}}}
    expect: {ready: false, probes: {agent: {result: fail, message: refused}}}
  - name: the agent is frozen
    given: {daemons: {/var/run/cilium/cilium.sock: {state: frozen}}}
    expect: {ready: false, probes: {agent: pass, api: {result: fail, message: timed out}}}
  - name: the agent says that it is not well
    given: {daemons: {"127.0.0.1:9879": {http: {/healthz: 500}}}}
    expect: {ready: false, probes: {health: fail}}
  - name: the pool is used up
    given:
      daemons:
        /var/run/cilium/cilium.sock:
          http: {/v1/healthz: {json: {ipam: {status: "IPv4: 254/254 allocated from 10.244.0.0/24, "}}}}
    expect: {conditions: {IPAMReady: false}, probes: {pool: fail}}
  - name: the host link is gone
    without: {links: cilium_host}
    expect: {ready: false, probes: {host-link: fail}}
  - name: the tunnel is down
    given: {links: {cilium_vxlan: {up: false}}}
    expect: {ready: false, probes: {vxlan: fail}}
  - name: the tunnel is gone
    without: {links: cilium_vxlan}
    expect: {ready: false, probes: {vxlan: absent, tunnel: fail}}
  - name: in a tunnel, lost routes and switches only warn
    after: healthy
    without: {routes: [10.244.0.0/24, 10.244.1.0/24]}
    given:
      sysctls: &wrong {net.ipv4.ip_forward: 0, net.ipv4.conf.all.rp_filter: 1, net.ipv4.conf.lxc1234.rp_filter: 1}
    expect:
      ready: true
      probes: {own-range-route: warn, peer-routes: warn, forwarding: warn, rp-filter: warn, rp-filter-all: warn}
  - name: where the kernel routes, they fail
    after: healthy
    without: {routes: 10.244.0.0/24, links: cilium_vxlan}
    given:
      sysctls: *wrong
      daemons:
        /var/run/cilium/cilium.sock:
          http: {/v1/healthz: {json: {routing: {inter-host-routing-mode: Native, intra-host-routing-mode: Legacy}}}}
    expect: {ready: false, probes: {own-range-route: fail, forwarding: fail, rp-filter-all: fail}}
  - name: where eBPF routes natively, only forwarding is needed
    after: healthy
    without: {routes: 10.244.0.0/24, links: cilium_vxlan}
    given:
      sysctls: *wrong
      daemons:
        /var/run/cilium/cilium.sock:
          http: {/v1/healthz: {json: {routing: {inter-host-routing-mode: Native, intra-host-routing-mode: BPF}}}}
    expect: {ready: false, probes: {own-range-route: warn, forwarding: fail, rp-filter-all: warn}}
  - name: the host link has no address
    given: {links: {cilium_host: {addresses: []}}}
    expect: {ready: true, probes: {host-address: warn}}
  - name: a Geneve tunnel is down
    without: {links: cilium_vxlan}
    given: {links: {cilium_geneve: {kind: geneve, up: false}}}
    expect: {ready: false, probes: {geneve: fail}}
