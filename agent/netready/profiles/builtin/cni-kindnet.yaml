# The standalone kindnet, with a plugin of its own. Sources are in kubernetes-sigs/kindnet.
apiVersion: netready/v1
kind: Profile
name: cni-kindnet
podSelector: app=kindnet
match: {pluginType: cni-kindnet}
podLinks: ["knet*"]
disable: [node/forwarding]
probes:
  # It adds a route only for a node that is reached without a gateway (pkg/node/routes.go).
  - name: peer-routes
    condition: RoutesReady
    family: each
    peerRoutes: {needs: "${peer.ip}", onLinkOnly: true, tunnel: {link: "knet-*", anyGateway: true}}
  - {name: pod-routes, condition: RoutesReady, family: each, builtin: pod-routes}
  # Pods are routed, and no ADD turns forwarding on (cmd/cni-kindnet).
  - name: forwarding
    condition: KernelReady
    family: each
    # With no cluster, IPv4 is assumed.
    unless: {facts: {family: ipv4}, config: {ranges.0: "*:*", ranges.1: ""}}
    forwarding: {links: [all]}
