# Open vSwitch carries pod traffic, which the probes cannot inspect. Sources are in antrea-io/antrea.
# Not seen: its flows, and the leases. When it is chained, only its agent is judged.
apiVersion: netready/v1
kind: Profile
name: antrea
podSelector: component=antrea-agent
match: {pluginType: antrea}
# The agent runs host-local inside its own container.
ipam: internal
# AntreaProxy serves Service traffic in the switch. The node's own may go there too, so no link is in podLinks.
warnOnly: [node/service-route]
probes:
  # The plugin only passes each call on to the agent (pkg/cni/default.go).
  - name: agent
    condition: CNIPluginReady
    socket: {path: /var/run/antrea/cni.sock, hostNetwork: true, grpc: true}
  # 500 while the agent has lost Open vSwitch. /readyz also fails while the controller is away, and pods still
  # start then (pkg/agent/apiserver/apiserver.go). The port can be moved, and the certificate is self-signed.
  - name: health
    condition: CNIPluginReady
    requires: agent
    http: {url: "https://127.0.0.1:10350/livez", insecure: true, ifNeverSeen: warn}
  # The gateway can be given another name, so its absence only warns.
  - name: gateway-exists
    condition: InterfacesReady
    severity: warn
    when: {primary: true}
    unless: &gateway {primary: true, linkExists: antrea-gw0}
    link: {name: antrea-gw0}
  - {name: gateway, condition: InterfacesReady, when: *gateway, link: {name: antrea-gw0}}
  # Unless it is chained, the agent gives it an address in each of the Node's pod CIDRs (pkg/agent/agent.go).
  # In networkPolicyOnly mode it holds the node's own address instead, as a /32, and another CNI routes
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
  # Through the gateway or WireGuard, or straight to the peer. Without a tunnel, a peer on another subnet
  # gets none (pkg/agent/route/route_linux.go).
  - name: peer-routes
    condition: RoutesReady
    family: each
    requires: gateway-address
    when: *gateway
    unless:
      - linkHolds: {antrea-gw0: "${node.ip}"}
      - nodeAnnotation: node.antrea.io/transport-addresses
    peerRoutes: {needs: "${peer.ip}", onLinkOnly: true, tunnel: {link: "antrea-*", anyGateway: true}}
