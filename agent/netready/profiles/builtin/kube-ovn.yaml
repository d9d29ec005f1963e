# Open vSwitch carries pod traffic, which the probes cannot inspect.
# Sources are in kubeovn/kube-ovn.
# Not seen: flows, the subnets' free addresses, and kube-ovn-controller.
apiVersion: netready/v1
kind: Profile
name: kube-ovn
podSelector: app=kube-ovn-cni
match: {pluginType: kube-ovn}
# Kube-OVN's controller gives each pod its address, so the host needs no IPAM binary.
ipam: internal
# Open vSwitch handles pods' Service traffic, so the host needs no route for the Service range.
warnOnly: [node/service-route]
probes:
  # Kube-OVN's CNI plugin only passes each call on to its daemon (cmd/cni/cni.go, pkg/daemon/server.go).
  - name: daemon
    condition: CNIPluginReady
    socket: {path: "${config.server_socket:-/run/openvswitch/kube-ovn-daemon.sock}", hostNetwork: true}
  # By default Kube-OVN's daemon serves /livez only on the node's address, and answers 503 if its own socket is gone
  # (cmd/daemon/cniserver.go, pkg/util/health_check.go). A 400 from a server that wants TLS, or a 404 from one without
  # this route, still shows that it runs.
  - name: health
    condition: CNIPluginReady
    requires: daemon
    http: {url: "http://${node.ip}:10665/livez", status: [200, 400, 404], ifNeverSeen: warn}
  # The node reaches its pods through ovn0. Kube-OVN's daemon creates it in every mode, and exits if it is gone or down
  # (pkg/daemon/{init,ovs_linux}.go).
  - {name: node-link, condition: InterfacesReady, when: &main {primary: true}, link: {name: ovn0}}
  - {name: node-address, condition: InterfacesReady, requires: node-link, when: *main, address: {link: ovn0}}
