# bridge with host-local, which the node's own probes cover. Sources are in cloudnativelabs/kube-router.
apiVersion: netready/v1
kind: Profile
name: kube-router
match: {pluginType: bridge, config: {bridge: kube-bridge}}
disable: [node/peer-routes]
# An annotation can give the node a range other than its pod CIDR.
warnOnly: [node/stray-config]
probes:
  # The port can be off or moved, and ADD does not need the daemon.
  - name: health
    condition: CNIPluginReady
    severity: warn
    http: {url: "http://${loopback}:20244/healthz"}
  # Straight to the peer, or through a tunnel to it. With --enable-ibgp=false there may be none
  # (pkg/controllers/routing/network_routes_controller.go, pkg/tunnels/linux_tunnels.go).
  - name: peer-routes
    condition: RoutesReady
    family: each
    requires: node/config-values
    unless:
      - nodeAnnotation: kube-router.io/pod-cidr
      - nodeAnnotation: kube-router.io/pod-cidrs
    peerRoutes: {needs: "${peer.ip}", optional: true, tunnel: {link: "tun-*", anyGateway: true}}
