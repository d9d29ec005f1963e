# Kilo uses bridge with host-local, which the profile `node` covers, and WireGuard between locations.
# Sources are in squat/kilo.
# Not seen: routes to peers, and WireGuard's keys and handshakes. As an add-on to another CNI it is not recognised.
apiVersion: netready/v1
kind: Profile
name: kilo
podSelector: app.kubernetes.io/name=kilo
match: {pluginType: bridge, networkName: kilo}
# Pods in other locations are reached through this location's leader, which looks like a route to the wrong node
# (pkg/mesh/routes.go).
disable: [node/peer-routes]
probes:
  # A new pod does not need Kilo's daemon, but peers drop a node whose daemon has stopped checking in
  # (pkg/mesh/backend.go). The health port can be moved (cmd/kg/main.go).
  - name: health
    condition: CNIPluginReady
    overruledBy: peers
    http: {url: "http://${loopback}:1107/health", ifNeverSeen: warn}
  # Only a location's leader has the wireguard-ip annotation, and other nodes keep kilo0 down (pkg/mesh/mesh.go). The
  # probe only warns, since the interface can be renamed, and the annotation lags when the leader changes.
  - name: tunnel
    condition: InterfacesReady
    severity: warn
    when: {nodeAnnotation: {kilo.squat.ai/wireguard-ip: "*"}, linkExists: kilo0}
    link: {name: kilo0}
