apiVersion: netready/v1
kind: Cases
given:
  cni: {name: antrea, type: antrea, ipam: {type: host-local}}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  peers:
    node-2: {addresses: 192.168.1.11, podCIDRs: 10.244.1.0/24}
  links:
    eth0: {addresses: 192.168.1.10/24}
    antrea-gw0: {kind: openvswitch, addresses: 10.244.0.1/24}
  routes: [default via 192.168.1.1, 10.244.1.0/24 via 10.244.1.1 dev antrea-gw0 onlink]
  daemons:
    /var/run/antrea/cni.sock: {grpc: {}}
    127.0.0.1:10350: {tls: true, http: {/livez: 200}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the agent is frozen
    given: {daemons: {/var/run/antrea/cni.sock: {state: frozen}}}
    expect: {ready: false, probes: {agent: fail}}
  - name: the agent has lost Open vSwitch
    given: {daemons: {"127.0.0.1:10350": {http: {/livez: 500}}}}
    expect: {ready: false, probes: {health: fail}}
  - name: the gateway may have another name
    without: {links: antrea-gw0}
    expect: {ready: true, probes: {gateway-exists: warn, gateway: absent}}
  - name: the gateway is down
    given: {links: {antrea-gw0: {up: false}}}
    expect: {ready: false, probes: {gateway: fail}}
  - name: the gateway has lost its address
    given: {links: {antrea-gw0: {addresses: []}}}
    expect: {ready: false, probes: {gateway-address: fail}}
  - name: the route to the peer is gone
    without: {routes: 10.244.1.0/24}
    expect: {ready: false, probes: {peer-routes: fail}}
