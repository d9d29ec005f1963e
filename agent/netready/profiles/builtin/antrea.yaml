# Open vSwitch carries pod traffic, which the probes cannot inspect. Sources are in antrea-io/antrea.
# Not seen: its flows, and the leases. When it is chained, only its agent is judged.
apiVersion: netready/v1
kind: Profile
name: antrea
podSelector: component=antrea-agent
match: {pluginType: antrea}
# Antrea's agent runs host-local inside its own container, so the host needs no IPAM binary.
ipam: internal
# AntreaProxy handles Service traffic in Open vSwitch, so the host needs no route for it. The node's own Service traffic
# may rightly go to antrea-gw0, so that interface is not listed in podLinks.
warnOnly: [node/service-route]
probes:
  # Antrea's CNI plugin only passes each call on to antrea-agent, through this socket (pkg/cni/default.go).
  - name: agent
    condition: CNIPluginReady
    socket: {path: /var/run/antrea/cni.sock, hostNetwork: true, grpc: true}
  # /livez answers 500 while antrea-agent has lost Open vSwitch. /readyz is not used, because it also fails while
  # Antrea's controller is away, when pods still start (pkg/agent/apiserver/apiserver.go). The port can be moved, and
  # the certificate is self-signed.
  - name: health
    condition: CNIPluginReady
    requires: agent
    http: {url: "https://127.0.0.1:10350/livez", insecure: true, ifNeverSeen: warn}
  # Antrea's gateway interface can be renamed, so a missing antrea-gw0 only warns.
  - name: gateway-exists
    condition: InterfacesReady
    severity: warn
    when: {primary: true}
    unless: &gateway {primary: true, linkExists: antrea-gw0}
    link: {name: antrea-gw0}
  - {name: gateway, condition: InterfacesReady, when: *gateway, link: {name: antrea-gw0}}
  # Unless Antrea is chained, antrea-gw0 has an address in each of the Node's pod CIDRs (pkg/agent/agent.go). In
  # networkPolicyOnly mode it holds the node's own address instead, as a /32, and another CNI routes the pods
  # (initIPRoutes in pkg/agent/route/route_linux.go).
  - name: gateway-address
    condition: InterfacesReady
    family: each
    requires: gateway
    when: *gateway
    unless:
      - linkHolds: {antrea-gw0: "${node.ip}"}
      - linkHolds: {antrea-gw0: "${node.annotations[node.antrea.io/transport-addresses]}"}
    address: {link: antrea-gw0, within: "${node.podCIDR}"}
  # Antrea routes a peer's pods through antrea-gw0 or WireGuard, or straight to the peer. Without a tunnel, a peer on
  # another subnet gets no route (pkg/agent/route/route_linux.go).
  - name: peer-routes
    condition: RoutesReady
    family: each
    requires: gateway-address
    when: *gateway
    unless:
      - linkHolds: {antrea-gw0: "${node.ip}"}
      - nodeAnnotation: node.antrea.io/transport-addresses
    peerRoutes: {needs: "${peer.ip}", onLinkOnly: true, tunnel: {link: "antrea-*", anyGateway: true}}
