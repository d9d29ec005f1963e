# kube-router uses bridge with host-local, which the profile `node` covers.
# Sources are in cloudnativelabs/kube-router.
apiVersion: netready/v1
kind: Profile
name: kube-router
podSelector: k8s-app=kube-router
match: {pluginType: bridge, config: {bridge: kube-bridge}}
# Kilo also names its bridge kube-bridge, and must not be taken for kube-router.
unless: {networkName: kilo}
disable: [node/peer-routes]
# kube-router's pod-cidr annotation can give the node another range than its pod CIDR, which would look like a stray CNI
# config.
warnOnly: [node/stray-config]
probes:
  # /healthz answers 500 once one of kube-router's controllers has stopped working
  # (pkg/healthcheck/health_controller.go). The port can be turned off or moved. A new pod does not need the daemon, but
  # peers' routes to this node do.
  - name: health
    condition: CNIPluginReady
    overruledBy: peers
    http: {url: "http://${loopback}:20244/healthz", ifNeverSeen: warn}
  # kube-router routes a peer's pods straight to the peer, or through a tunnel. With --enable-ibgp=false it may add no
  # routes (pkg/controllers/routing/network_routes_controller.go, pkg/tunnels/linux_tunnels.go).
  - name: peer-routes
    condition: RoutesReady
    family: each
    requires: node/config-values
    unless:
      - nodeAnnotation: kube-router.io/pod-cidr
      - nodeAnnotation: kube-router.io/pod-cidrs
    peerRoutes: {needs: "${peer.ip}", optional: true, tunnel: {link: "tun-*", anyGateway: true}}
