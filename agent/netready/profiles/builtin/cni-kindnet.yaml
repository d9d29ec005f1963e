# The standalone kindnet, with a plugin of its own. Sources are in kubernetes-sigs/kindnet.
apiVersion: netready/v1
kind: Profile
name: cni-kindnet
podSelector: app=kindnet
match: {pluginType: cni-kindnet}
podLinks: ["knet*"]
disable: [node/forwarding]
probes:
  # kindnet adds a route only for a node that is reached without a gateway (pkg/node/routes.go).
  - name: peer-routes
    condition: RoutesReady
    family: each
    peerRoutes: {needs: "${peer.ip}", onLinkOnly: true, tunnel: {link: "knet-*", anyGateway: true}}
  - {name: pod-routes, condition: RoutesReady, family: each, builtin: pod-routes}
  # The kernel routes kindnet's pods, and its CNI plugin never turns IP forwarding on (cmd/cni-kindnet).
  - name: forwarding
    condition: KernelReady
    family: each
    # With no API server the agent assumes IPv4, so the IPv4 probe is left out if the config has only an IPv6 range.
    unless: {facts: {family: ipv4}, config: {ranges.0: "*:*", ranges.1: ""}}
    forwarding: {links: [all]}
