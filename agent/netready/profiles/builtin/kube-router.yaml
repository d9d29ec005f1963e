# kube-router uses bridge with host-local, which the profile `node` covers.
# Sources are in cloudnativelabs/kube-router.
apiVersion: netready/v1
kind: Profile
name: kube-router
podSelector: k8s-app=kube-router
match: {pluginType: bridge, config: {bridge: kube-bridge}}
# Kilo gives its bridge the same name.
unless: {networkName: kilo}
disable: [node/peer-routes]
# An annotation can give the node a range other than its pod CIDR.
warnOnly: [node/stray-config]
probes:
  # 500 once a controller has stopped working (pkg/healthcheck/health_controller.go). The port can be off or
  # moved. ADD does not need the daemon, but peers' routes to this node do.
  - name: health
    condition: CNIPluginReady
    overruledBy: peers
    http: {url: "http://${loopback}:20244/healthz", ifNeverSeen: warn}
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
