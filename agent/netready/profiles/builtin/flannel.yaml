# The backend is in no file on the node. The Node's annotation says which it is; with no cluster, the links do.
# Not seen: WireGuard's keys and handshakes, and a peer's UDP port, which flannel does not publish. Sources are in
# flannel-io/flannel, under pkg/backend and pkg/subnet/kube.
apiVersion: netready/v1
kind: Profile
name: flannel
podSelector: app=flannel
match: {pluginType: flannel}
podLinks: ["flannel.*", "flannel-v6.*"]
disable: [node/peer-routes, node/pod-range]
probes:
  - {name: subnet-file, condition: CNIPluginReady, builtin: flannel-subnet}
  - name: pod-range
    condition: IPAMReady
    builtin: pod-range
    # With the wrong range a trial pod still gets an address, so it must also reach its peers to overrule the failure.
    overruledBy: peers
    requires: subnet-file
    # With etcd as its store, flannel ignores the Node's pod CIDR.
    when: {nodeAnnotation: {flannel.alpha.coreos.com/kube-subnet-manager: "true"}}

  - name: overlay
    condition: InterfacesReady
    family: IPv4
    when: &vxlan
      - nodeAnnotation:
          flannel.alpha.coreos.com/backend-type: vxlan
          flannel.alpha.coreos.com/public-ip: "*"
      - {facts: {node.name: ""}, linkExists: flannel.1}
    link:
      name: &link "flannel.${node.annotations[flannel.alpha.coreos.com/backend-data].VNI:-1}"
      mac: "${node.annotations[flannel.alpha.coreos.com/backend-data].VtepMAC:-}"
  - name: overlay-address
    condition: InterfacesReady
    family: IPv4
    when: *vxlan
    requires: overlay
    address: {link: *link, within: "${node.podCIDR:-}"}
  - name: overlay-forwarding
    condition: KernelReady
    family: IPv4
    when: *vxlan
    forwarding: {links: [*link]}
  - name: peer-routes
    condition: RoutesReady
    family: IPv4
    requires: overlay
    when: &routed {nodeAnnotation: {flannel.alpha.coreos.com/backend-type: [vxlan, host-gw]}}
    peerRoutes:
      # A route straight to the peer's public IP counts too, as host-gw and vxlan with DirectRouting add those.
      via: &address "${peer.annotations[flannel.alpha.coreos.com/public-ip]}"
      needs: &backend "${peer.annotations[flannel.alpha.coreos.com/backend-type]}"
      # flanneld ignores a peer with another backend, and does not compare VNIs (pkg/backend/vxlan/vxlan_network.go).
      backend: &backends {own: "${node.annotations[flannel.alpha.coreos.com/backend-type]}", peer: *backend}
      tunnel:
        link: *link
        mac: "${peer.annotations[flannel.alpha.coreos.com/backend-data].VtepMAC}"
        remote: *address
        vni: "${peer.annotations[flannel.alpha.coreos.com/backend-data].VNI:-}"
  - {name: overlay-published, condition: InterfacesReady, family: each, severity: warn, when: *routed, builtin: flannel-address}

  - name: overlay-ipv6
    condition: InterfacesReady
    family: IPv6
    when: &vxlan6
      - nodeAnnotation:
          flannel.alpha.coreos.com/backend-type: vxlan
          flannel.alpha.coreos.com/public-ipv6: "*"
      - {facts: {node.name: ""}, linkExists: flannel-v6.1}
    link:
      name: &link6 "flannel-v6.${node.annotations[flannel.alpha.coreos.com/backend-v6-data].VNI:-1}"
      mac: "${node.annotations[flannel.alpha.coreos.com/backend-v6-data].VtepMAC:-}"
  - name: overlay-address-ipv6
    condition: InterfacesReady
    family: IPv6
    when: *vxlan6
    requires: overlay-ipv6
    address: {link: *link6, within: "${node.podCIDR:-}"}
  - name: peer-routes-ipv6
    condition: RoutesReady
    family: IPv6
    requires: overlay-ipv6
    when: *routed
    unless: {nodeAnnotation: {flannel.alpha.coreos.com/public-ipv6: ""}}
    peerRoutes:
      via: &address6 "${peer.annotations[flannel.alpha.coreos.com/public-ipv6]}"
      needs: *backend
      backend: *backends
      tunnel:
        link: *link6
        mac: "${peer.annotations[flannel.alpha.coreos.com/backend-v6-data].VtepMAC}"
        remote: *address6
        vni: "${peer.annotations[flannel.alpha.coreos.com/backend-v6-data].VNI:-}"

  # flanneld removes flannel-wg whenever it stops, so a failure waits as long as a daemon's upgrade may take (flannel:
  # pkg/backend/wireguard/device.go).
  - name: wireguard
    condition: InterfacesReady
    family: IPv4
    liveness: true
    when:
      - &wireguard {nodeAnnotation: {flannel.alpha.coreos.com/backend-type: wireguard}}
      - {facts: {node.name: ""}, linkExists: flannel-wg}
    link: {name: flannel-wg}
  # With WireGuard one route covers every peer. The link is a glob, as in the default mode IPv6 has an interface of its
  # own (wireguard.go).
  - name: wireguard-routes
    condition: RoutesReady
    family: each
    liveness: true
    requires: wireguard
    when: *wireguard
    peerRoutes:
      needs: *backend
      backend: *backends
      direct: false
      tunnel: {link: "flannel-wg*", anyGateway: true}
