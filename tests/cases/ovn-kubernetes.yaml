apiVersion: netready/v1
kind: Cases
given:
  cni: {name: ovn-kubernetes, type: ovn-k8s-cni-overlay}
  node: {addresses: 192.168.1.10, annotations: {k8s.ovn.org/node-subnets: {default: [10.244.0.0/24]}}}
  peers:
    node-2: {addresses: 192.168.1.11, annotations: {k8s.ovn.org/node-subnets: {default: [10.244.1.0/24]}}}
  links:
    br-ex: {kind: openvswitch, addresses: 192.168.1.10/24}
    ovn-k8s-mp0: {kind: openvswitch, addresses: 10.244.0.2/24}
  routes: [default via 192.168.1.1, 10.244.0.0/16 via 10.244.0.1]
  daemons: {/var/run/ovn-kubernetes/cni/ovn-cni-server.sock: {http: {}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the server has gone
    without: {daemons: /var/run/ovn-kubernetes/cni/ovn-cni-server.sock}
    expect: {ready: false, probes: {server: fail}}
  - name: the server is frozen
    given: {daemons: {/var/run/ovn-kubernetes/cni/ovn-cni-server.sock: {state: frozen}}}
    expect: {ready: false, probes: {server: pass, server-api: fail}}
  - name: the management port is down
    given: {links: {ovn-k8s-mp0: {up: false}}}
    expect: {ready: false, probes: {management-port: fail}}
  - name: the management port has another node's address
    given: {links: {ovn-k8s-mp0: {addresses: 10.244.7.2/24}}}
    expect: {ready: false, probes: {management-address: fail}}
  - name: what only the node itself needs is lost
    without: {routes: 10.244.0.0/16}
    given: {sysctls: {net.ipv4.conf.ovn-k8s-mp0.forwarding: 0}}
    expect: {ready: true, probes: {peer-routes: warn, forwarding: warn}}
