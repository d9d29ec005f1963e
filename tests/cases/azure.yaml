apiVersion: netready/v1
kind: Cases
given:
  cni: {name: azure, type: azure-vnet, mode: transparent, ipam: {type: azure-vnet-ipam}}
  node: {addresses: 192.168.1.10}
  links:
    eth0: {addresses: 192.168.1.10/24}
    azv1234: {kind: veth}
  routes: [default via 192.168.1.1, 192.168.1.21 dev azv1234]
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: a pod has lost its route
    without: {routes: 192.168.1.21}
    expect: {probes: {pod-routes: warn}}
  - name: the IPAM binary is gone
    without: {plugins: azure-vnet-ipam}
    expect: {ready: false, probes: {node/binaries: fail}}
