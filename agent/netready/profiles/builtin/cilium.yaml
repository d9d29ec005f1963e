# The routing mode is not in the config. Most of the datapath is in eBPF, which the probes cannot inspect.
# Sources are in cilium/cilium.
# Without /run/cilium, a full pool is not seen, and forwarding, rp_filter and the node's own route only warn. Peer
# routes are not seen with cluster-pool IPAM.
apiVersion: netready/v1
kind: Profile
name: cilium
podSelector: k8s-app=cilium
match: {pluginType: cilium-cni}
podLinks: [cilium_host]
# With kube-proxy replaced, a Service's address is rewritten before any route is looked up.
warnOnly: [node/service-route]
probes:
  # Every ADD, chained or not, starts by calling the agent (plugins/cilium-cni/cmd/cmd.go, pkg/defaults/defaults.go).
  - name: agent
    condition: CNIPluginReady
    socket: {path: /var/run/cilium/cilium.sock, hostNetwork: true}
    remedy: >-
      See whether Cilium's pod on this node is running, and read its log. If Cilium was removed,
      take it out of ${network.file} too, or remove that file if it is Cilium's own.
  - {name: api, condition: CNIPluginReady, requires: agent, liveness: true, builtin: cilium-api}
  # The health port shows a frozen Cilium agent even if its socket is not mounted. The port can be moved. The header
  # keeps an API server outage, during which pods still work, from failing the check.
  - name: health
    condition: CNIPluginReady
    requires: agent
    http:
      url: "http://${loopback}:9879/healthz"
      headers: {brief: "true", require-k8s-connectivity: "false"}
      ifNeverSeen: warn
  - {name: pool, condition: IPAMReady, family: each, requires: api, when: {primary: true}, builtin: cilium-pool}

  # Cilium's agent creates cilium_host in every routing mode (pkg/datapath/loader/netlink.go).
  - name: host-link
    condition: InterfacesReady
    when: &routing {primary: true}
    link: {name: cilium_host}
  # With delegated IPAM, cilium_host may have only a link-local address, so its address is not checked then.
  - name: host-address
    condition: InterfacesReady
    severity: warn
    requires: host-link
    when: {primary: true, config: {ipam.type: ""}}
    address: {link: cilium_host}
  # Cilium removes a tunnel interface that it does not use, so one that exists must be up (netlink.go).
  - name: vxlan
    condition: InterfacesReady
    when: {primary: true, linkExists: cilium_vxlan}
    link: {name: cilium_vxlan}
  - name: geneve
    condition: InterfacesReady
    when: {primary: true, linkExists: cilium_geneve}
    link: {name: cilium_geneve}
  - {name: tunnel, condition: InterfacesReady, when: *routing, builtin: cilium-tunnel}

  - {name: own-range-route, condition: RoutesReady, family: each, when: *routing, builtin: cilium-own-range-route}
  # Missing routes to peers only warn. Cilium's default IPAM ignores the Node's pod CIDR, native routing may leave peers
  # to the routers, and eBPF host routing does not use the kernel's routes.
  - name: peer-routes
    condition: RoutesReady
    family: each
    severity: warn
    when: {primary: true, linkHolds: {cilium_host: "${node.podCIDR}"}}
    peerRoutes: {onLinkOnly: true, tunnel: {link: cilium_host, anyGateway: true}}

  # Cilium turns rp_filter off, and systemd may turn it on again. The kernel uses the larger of an interface's value and
  # that of `all`, so both are checked.
  - name: rp-filter
    condition: KernelReady
    family: IPv4
    severity: warn
    when: *routing
    sysctl: {name: "net.ipv4.conf.lxc*.rp_filter", value: 0}
    reason: ReversePathFilterOn
  - name: rp-filter-all
    condition: KernelReady
    family: IPv4
    when: *routing
    builtin: cilium-rp-filter
  - {name: forwarding, condition: KernelReady, family: each, when: *routing, builtin: cilium-forwarding}
