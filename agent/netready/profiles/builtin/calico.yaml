# BGP, IPIP and VXLAN share one config. The Node's tunnel annotations tell them apart; with no cluster, the links do.
# Sources are in projectcalico/calico.
# Not seen: exhausted pools, a revoked token, and peer routes under WireGuard. Without /run/calico, BGP is judged by
# the kernel's connections on port 179, once it has had some.
apiVersion: netready/v1
kind: Profile
name: calico
podSelector: k8s-app in (calico-node,canal)
match: {pluginType: calico}
ipam: binary
podLinks: ["cali*", vxlan.calico, vxlan-v6.calico]
disable: [node/forwarding]
probes:
  # Calico's CNI plugin refuses every pod while the nodename file is missing. It then calls the API server, for which it
  # needs a valid token (cni-plugin/pkg/plugin/plugin.go).
  - name: nodename
    condition: CNIPluginReady
    unless: {config: {nodename_file_optional: true}}
    file: {path: "${config.nodename_file:-/var/lib/calico/nodename}"}
    remedy: >-
      See whether calico-node is running on this node, and read its log. If Calico was removed, set its CNI config
      aside too. On the node, as root: `mv -- ${network.file} ${network.file}.off`
  - name: token
    condition: CNIPluginReady
    when: {config: {kubernetes.kubeconfig: "/*"}}
    unless: {config: {policy.k8s_auth_token: "*"}}
    token: {kubeconfig: "${config.kubernetes.kubeconfig}"}
  # Calico's CNI plugin waits for the URL in `readiness_gates`, and refuses the pod if it does not answer (plugin.go).
  # The probe is for IPv4 only, as localhost may resolve differently for the agent on an IPv6 node.
  - name: readiness-gate
    condition: CNIPluginReady
    family: IPv4
    when: &gated {config: {readiness_gates.0: ["http://localhost:*", "http://127.0.0.1:*"]}}
    http: {url: "${config.readiness_gates.0}"}
  # Without Felix a new pod gets an address, but reaches nobody. Felix's health port can be turned off or moved.
  - name: felix
    condition: CNIPluginReady
    unless: *gated
    http: {url: "http://127.0.0.1:9099/readiness", ifNeverSeen: warn}
    remedy: See whether calico-node is running and ready on this node, and read its log.
  # Felix stays ready through every BGP fault, so BGP has its own probe. A VXLAN node needs no BGP, even if BIRD runs.
  - name: bgp
    condition: RoutesReady
    family: each
    liveness: true
    when:
      - facts: {family: ipv4}
        nodeAnnotation: {projectcalico.org/IPv4Address: "*", projectcalico.org/IPv4VXLANTunnelAddr: ""}
      - facts: {family: ipv6}
        nodeAnnotation: {projectcalico.org/IPv6Address: "*", projectcalico.org/IPv6VXLANTunnelAddr: ""}
    builtin: calico-bgp
    # Peers keep a dead BIRD's routes for BGP's grace period, so a pod that works now proves nothing.
    overruledBy: nothing
  - {name: address, condition: RoutesReady, family: each, builtin: calico-address}

  # An IPv4 pod's gateway is 169.254.1.1, and proxy ARP answers only for what the host can route
  # (cni-plugin/pkg/dataplane/linux/dataplane_linux.go).
  - name: gateway-route
    condition: RoutesReady
    family: IPv4
    unless:
      # Another dataplane, such as VPP, leaves the kernel out.
      - &external {config: {dataplane_options.type: "*"}}
      - config: {ipam.assign_ipv4: false}
    route: {to: 169.254.1.1}
    reason: PodGatewayUnroutable
    remedy: >-
      Restore the default route, in the host's network configuration. Only on a node that is meant to have none, add
      any route that covers 169.254.1.1.
  - name: pod-routes
    condition: RoutesReady
    family: each
    unless: &no-ipv4 {facts: {family: ipv4}, config: {ipam.assign_ipv4: false}}
    builtin: pod-routes
  # Felix turns IP forwarding on only as it starts (felix/dataplane/linux/int_dataplane.go). The CNI plugin turns it on
  # only for a new pod's own interface.
  - name: forwarding
    condition: KernelReady
    family: each
    unless:
      - *external
      - *no-ipv4
      - {facts: {family: ipv6}, config: {ipam.assign_ipv6: ["", false]}}
    forwarding: {links: [all]}

  # A node has a tunnel address exactly while a pool of that kind selects it (node/pkg/allocateip/allocateip.go),
  # and Felix keeps the link up (felix/dataplane/linux/{vxlan,ipip}_mgr.go).
  - name: vxlan
    condition: InterfacesReady
    when:
      - &vxlan {config: {ipam.type: calico-ipam}, nodeAnnotation: {projectcalico.org/IPv4VXLANTunnelAddr: "*"}}
      - {config: {ipam.type: calico-ipam}, facts: {node.name: ""}, linkExists: vxlan.calico}
    unless: *external
    link: {name: vxlan.calico}
  # The eBPF dataplane carries IPv6 on vxlan.calico and removes vxlan-v6.calico, so that interface is checked only if it
  # exists (int_dataplane.go).
  - name: vxlan-ipv6
    condition: InterfacesReady
    family: IPv6
    when: {linkExists: vxlan-v6.calico, nodeAnnotation: {projectcalico.org/IPv6VXLANTunnelAddr: "*"}}
    link: {name: vxlan-v6.calico}
  # tunl0 appears whenever the ipip module is loaded, so only the Node's annotation shows that Calico uses IPIP. In
  # CrossSubnet mode only peers on other subnets need the tunnel.
  - name: ipip
    condition: InterfacesReady
    when: &ipip {config: {ipam.type: calico-ipam}, nodeAnnotation: {projectcalico.org/IPv4IPIPTunnelAddr: "*"}}
    unless: *external
    peerTunnel:
      link: tunl0
      to: "${peer.annotations[projectcalico.org/IPv4IPIPTunnelAddr]}"
      via: "${peer.annotations[projectcalico.org/IPv4Address]:-}"
  # With the eBPF dataplane the tunnel interfaces may have no address, so a missing address only warns.
  - name: vxlan-address
    condition: InterfacesReady
    severity: warn
    requires: vxlan
    when: *vxlan
    unless: *external
    address: {link: vxlan.calico, ip: "${node.annotations[projectcalico.org/IPv4VXLANTunnelAddr]}"}
  - name: ipip-address
    condition: InterfacesReady
    severity: warn
    requires: ipip
    when: {config: {ipam.type: calico-ipam}, nodeAnnotation: {projectcalico.org/IPv4IPIPTunnelAddr: "*"}, linkExists: tunl0}
    unless: *external
    address: {link: tunl0, ip: "${node.annotations[projectcalico.org/IPv4IPIPTunnelAddr]}"}

  # A Node does not list its Calico address blocks, so the probe looks up the peer's tunnel address, which lies in one.
  # Felix routes it through the tunnel, or in CrossSubnet mode straight to the peer (vxlan_mgr.go).
  - name: vxlan-routes
    condition: RoutesReady
    family: IPv4
    requires: vxlan
    when: *vxlan
    unless: &diverted
      - *external
      - nodeAnnotation: {projectcalico.org/WireguardPublicKey: "*"}
      - nodeAnnotation: {projectcalico.org/WireguardPublicKeyV6: "*"}
    peerRoutes:
      to: "${peer.annotations[projectcalico.org/IPv4VXLANTunnelAddr]}"
      via: &address "${peer.annotations[projectcalico.org/IPv4Address]}"
      tunnel: &vxlan-tunnel {link: "vxlan*.calico", anyGateway: true}
  - name: vxlan-routes-ipv6
    condition: RoutesReady
    family: IPv6
    requires: vxlan-ipv6
    when: {config: {ipam.type: calico-ipam}, nodeAnnotation: {projectcalico.org/IPv6VXLANTunnelAddr: "*"}}
    unless: *diverted
    peerRoutes:
      to: "${peer.annotations[projectcalico.org/IPv6VXLANTunnelAddr]}"
      via: "${peer.annotations[projectcalico.org/IPv6Address]}"
      tunnel: *vxlan-tunnel
  - name: vxlan-entries
    condition: RoutesReady
    family: each
    requires: [vxlan, vxlan-ipv6]
    when: &tunnelled
      - {facts: {family: ipv4}, config: {ipam.type: calico-ipam}, nodeAnnotation: {projectcalico.org/IPv4VXLANTunnelAddr: "*"}}
      - {facts: {family: ipv6}, config: {ipam.type: calico-ipam}, nodeAnnotation: {projectcalico.org/IPv6VXLANTunnelAddr: "*"}}
    unless: *diverted
    builtin: calico-vxlan-entries
  - name: block-routes
    condition: RoutesReady
    family: each
    requires: [vxlan, vxlan-ipv6]
    when: *tunnelled
    unless: *diverted
    builtin: calico-block-routes
  # IPIP routes to peers come by BGP. They are optional, as a node that peers with its router may learn only a default
  # route.
  - name: ipip-routes
    condition: RoutesReady
    family: IPv4
    requires: ipip
    when: *ipip
    unless: *diverted
    peerRoutes:
      to: "${peer.annotations[projectcalico.org/IPv4IPIPTunnelAddr]}"
      via: *address
      optional: true
      tunnel: {link: tunl0, anyGateway: true}
  # With no tunnel, a peer may have no address block yet and so no route, which is why missing routes only warn.
  - name: bgp-routes
    condition: RoutesReady
    family: each
    severity: warn
    when:
      config: {ipam.type: calico-ipam}
      nodeAnnotation:
        projectcalico.org/IPv4IPIPTunnelAddr: ""
        projectcalico.org/IPv4VXLANTunnelAddr: ""
        projectcalico.org/IPv6VXLANTunnelAddr: ""
    unless: *diverted
    peerRoutes: {to: any}
  # With host-local, Calico only enforces policy, and something else routes the Nodes' pod CIDRs. Canal is left out, as
  # it has its own probes.
  - name: peer-routes
    condition: RoutesReady
    family: each
    when: {config: {ipam.type: host-local}}
    unless:
      - *external
      - nodeAnnotation: flannel.alpha.coreos.com/backend-type
    peerRoutes: {needs: "${peer.ip}", router: true, tunnel: {link: "*", anyGateway: true}}
