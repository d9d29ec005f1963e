apiVersion: netready/v1
kind: Cases
given:
  cni: {type: calico, ipam: {type: calico-ipam}}
  files: {/var/lib/calico/nodename: node-1}
  node: {addresses: 192.168.1.10, podCIDRs: 10.244.0.0/24}
  cluster: {serviceCIDRs: 10.96.0.0/12}
  links:
    eth0: {addresses: 192.168.1.10/24}
    bpfin.cali: {kind: veth}
  routes: 169.254.1.1 via 192.168.1.1
  daemons: {"127.0.0.1:9099": {http: {/readiness: 200}}}
cases:
  - name: healthy, with no route for Services
    expect: {applies: true, ready: true, probes: {node/service-route: warn}}
  - name: the usual dataplane needs that route
    without: {links: bpfin.cali}
    expect: {applies: false, ready: false, probes: {node/service-route: fail}}
