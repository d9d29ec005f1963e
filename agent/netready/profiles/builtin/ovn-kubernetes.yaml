# Open vSwitch carries pod traffic, which the probes cannot inspect.
# Sources are in ovn-kubernetes/ovn-kubernetes, under go-controller/pkg.
# Not seen: flows and port bindings, and a frozen server unless its socket is mounted.
apiVersion: netready/v1
kind: Profile
name: ovn-kubernetes
podSelector: app=ovnkube-node
match: {pluginType: ovn-k8s-cni-overlay}
# OVN-Kubernetes turns IP forwarding on for single interfaces, so the global sysctl may be off. Open vSwitch handles
# pods' Service traffic, so the host needs no route for the Service range.
disable: [node/forwarding]
warnOnly: [node/service-route]
probes:
  # The CNI plugin only passes each call on to ovnkube-node, through this socket (cni/types.go).
  - name: server
    condition: CNIPluginReady
    socket: {path: /var/run/ovn-kubernetes/cni/ovn-cni-server.sock, hostNetwork: true}
  # ovnkube-node's CNI server serves only POST, but a 404 shows that it runs (cni/cniserver.go).
  - name: server-api
    condition: CNIPluginReady
    requires: server
    http:
      url: http://localhost/healthz
      socket: /var/run/ovn-kubernetes/cni/ovn-cni-server.sock
      status: [200, 404]
  # The node, and so the kubelet's probes, reach pods only through ovn-k8s-mp0 (node/managementport/port_linux.go).
  - {name: management-port, condition: InterfacesReady, link: {name: ovn-k8s-mp0}}
  - name: management-address
    condition: InterfacesReady
    requires: management-port
    address: {link: ovn-k8s-mp0, within: "${node.annotations[k8s.ovn.org/node-subnets].default.0:-}"}
  # In shared gateway mode pods reach each other without the host's routes or IP forwarding, so the probes of both only
  # warn.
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
