apiVersion: netready/v1
kind: Cases
given:
  cni: {name: kilo, type: bridge, bridge: kube-bridge, isDefaultGateway: true, ipam: {type: host-local, subnet: 10.244.0.0/24}}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24, annotations: {kilo.squat.ai/wireguard-ip: 10.4.0.1/16}}
  links:
    eth0: {addresses: 192.168.1.10/24}
    kilo0: {kind: wireguard, addresses: 10.4.0.1/16}
  routes: default via 192.168.1.1
  daemons: {"127.0.0.1:1107": {http: {/health: 200}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass, probes: {kube-router/health: absent}}
  - name: the daemon has gone
    after: healthy
    without: {daemons: "127.0.0.1:1107"}
    expect: {ready: false, probes: {health: fail}}
  - name: the leader's tunnel is down
    given: {links: {kilo0: {up: false}}}
    expect: {ready: true, probes: {tunnel: warn}}
