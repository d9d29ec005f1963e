apiVersion: netready/v1
kind: Cases
given:
  cni: {name: canal, type: calico, ipam: {type: host-local, subnet: usePodCidr}}
  files: {/var/lib/calico/nodename: node-1}
  node:
    addresses: 192.168.1.10
    podCIDRs: 10.244.0.0/24
    annotations: {flannel.alpha.coreos.com/backend-type: vxlan, flannel.alpha.coreos.com/public-ip: 192.168.1.10}
  peers:
    node-2:
      addresses: 192.168.1.11
      podCIDRs: 10.244.1.0/24
      annotations:
        flannel.alpha.coreos.com/backend-type: vxlan
        flannel.alpha.coreos.com/backend-data: {VtepMAC: "02:00:00:00:00:0b"}
        flannel.alpha.coreos.com/public-ip: 192.168.1.11
  links:
    eth0: {addresses: 192.168.1.10/24}
    flannel.1:
      kind: vxlan
      local: 192.168.1.10
      addresses: 10.244.0.0/32
      neighbours: {10.244.1.0: "02:00:00:00:00:0b"}
      fdb: {"02:00:00:00:00:0b": 192.168.1.11}
  routes: [default via 192.168.1.1, 10.244.1.0/24 via 10.244.1.0 dev flannel.1 onlink]
  daemons: {"127.0.0.1:9099": {http: {/readiness: 200}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the route to the peer is gone
    without: {routes: 10.244.1.0/24}
    expect: {ready: false, probes: {peer-routes: fail}}
  - name: flannel has not started
    without: {links: flannel.1, annotations: flannel.alpha.coreos.com/backend-type}
    expect: {probes: {flannel-started: warn, overlay: absent}}
