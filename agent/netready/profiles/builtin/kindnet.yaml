# kind's kindnetd uses ptp or bridge with host-local, and adds a route to each peer through its node address.
# Sources are in kubernetes-sigs/kind, under images/kindnetd.
apiVersion: netready/v1
kind: Profile
name: kindnet
podSelector: app=kindnet
match: {networkName: kindnet, pluginType: [ptp, bridge]}
disable: [node/peer-routes, node/pod-range]
probes:
  - {name: pod-range, condition: IPAMReady, builtin: pod-range, requires: node/config-values, overruledBy: peers}
  - {name: peer-routes, condition: RoutesReady, family: each, peerRoutes: {needs: "${peer.ip}"}}
