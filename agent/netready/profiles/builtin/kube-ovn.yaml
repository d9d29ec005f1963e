# Open vSwitch carries pod traffic, which the probes cannot inspect.
# Sources are in kubeovn/kube-ovn.
# Not seen: flows, the subnets' free addresses, and kube-ovn-controller.
apiVersion: netready/v1
kind: Profile
name: kube-ovn
podSelector: app=kube-ovn-cni
match: {pluginType: kube-ovn}
# Its controller gives each pod an address.
ipam: internal
# Pods' Service traffic is served in the switch.
warnOnly: [node/service-route]
probes:
  # The plugin only passes each call on to the daemon (cmd/cni/cni.go, pkg/daemon/server.go).
  - name: daemon
    condition: CNIPluginReady
    socket: {path: "${config.server_socket:-/run/openvswitch/kube-ovn-daemon.sock}", hostNetwork: true}
  # By default it listens on the node's address alone. It says 503 if its own socket is gone
  # (cmd/daemon/cniserver.go, pkg/util/health_check.go). A 400 from a server that wants TLS, or a 404 from one
  # without this route, still shows that it runs.
  - name: health
    condition: CNIPluginReady
    requires: daemon
    http: {url: "http://${node.ip}:10665/livez", status: [200, 400, 404], ifNeverSeen: warn}
  # The node's way to its pods. The daemon makes it in every mode, and exits if it is gone or down
  # (pkg/daemon/{init,ovs_linux}.go).
  - {name: node-link, condition: InterfacesReady, when: &main {primary: true}, link: {name: ovn0}}
  - {name: node-address, condition: InterfacesReady, requires: node-link, when: *main, address: {link: ovn0}}
