# Open vSwitch carries pod traffic, which the probes cannot inspect.
# Sources are in ovn-kubernetes/ovn-kubernetes, under go-controller/pkg.
# Not seen: flows and port bindings, and a frozen server unless its socket is mounted.
apiVersion: netready/v1
kind: Profile
name: ovn-kubernetes
podSelector: app=ovnkube-node
match: {pluginType: ovn-k8s-cni-overlay}
# Forwarding is turned on link by link, and pods' Service traffic is served in the switch.
disable: [node/forwarding]
warnOnly: [node/service-route]
probes:
  # The plugin only passes each call on to this server (cni/types.go).
  - name: server
    condition: CNIPluginReady
    socket: {path: /var/run/ovn-kubernetes/cni/ovn-cni-server.sock, hostNetwork: true}
  # It serves only POST, but its 404 shows that it runs (cni/cniserver.go).
  - name: server-api
    condition: CNIPluginReady
    requires: server
    http:
      url: http://localhost/healthz
      socket: /var/run/ovn-kubernetes/cni/ovn-cni-server.sock
      status: [200, 404]
  # The node's only way to its pods, which the kubelet's probes take (node/managementport/port_linux.go).
  - {name: management-port, condition: InterfacesReady, link: {name: ovn-k8s-mp0}}
  - name: management-address
    condition: InterfacesReady
    requires: management-port
    address: {link: ovn-k8s-mp0, within: "${node.annotations[k8s.ovn.org/node-subnets].default.0:-}"}
  # Pods do not need these two to reach each other in the shared gateway mode.
  - name: peer-routes
    condition: RoutesReady
    severity: warn
    requires: management-address
    peerRoutes:
      to: "${peer.annotations[k8s.ovn.org/node-subnets].default.0}"
      tunnel: {link: ovn-k8s-mp0, anyGateway: true}
  - name: forwarding
    condition: KernelReady
    family: IPv4
    severity: warn
    forwarding: {links: [ovn-k8s-mp0]}
