# The probes that every node gets, whatever its CNI. Each is skipped where it does not apply.
apiVersion: netready/v1
kind: Profile
name: node
podLinks: ["veth*"]
probes:
  - {name: loopback, condition: HostNetworkReady, builtin: loopback}
  - {name: address, condition: HostNetworkReady, builtin: node-address, family: each}
  - {name: api-server-route, condition: HostNetworkReady, builtin: api-server-route}
  - {name: service-route, condition: HostNetworkReady, builtin: service-route, family: each}
  - {name: own-traffic, condition: HostNetworkReady, builtin: hijacked-routes, family: each}
  - {name: ipv6-default-route, condition: HostNetworkReady, builtin: ipv6-default-route, family: IPv6, severity: warn}

  - {name: config, condition: CNIConfigReady, builtin: config}
  - {name: runtime-config, condition: CNIConfigReady, builtin: runtime-config, requires: config, severity: warn}
  - {name: config-values, condition: CNIConfigReady, builtin: config-values, requires: config}
  - {name: stray-config, condition: CNIConfigReady, builtin: stray-config, requires: config, overruledBy: peers}
  - {name: required-plugins, condition: CNIConfigReady, builtin: required-plugins, requires: config}
  - {name: binaries, condition: CNIConfigReady, builtin: binaries, requires: config}
  - {name: versions, condition: CNIConfigReady, builtin: versions, requires: [config-values, binaries]}

  - {name: status, condition: CNIPluginReady, builtin: status, requires: config-values, liveness: true}
  - {name: cache, condition: CNIPluginReady, builtin: empty-cache, severity: warn}

  - {name: free-addresses, condition: IPAMReady, builtin: free-addresses, requires: config-values}
  - {name: lease-storage, condition: IPAMReady, builtin: lease-storage, requires: config-values}
  - {name: lease-records, condition: IPAMReady, builtin: lease-records, requires: config-values, severity: warn}
  - {name: pod-range, condition: IPAMReady, builtin: pod-range, requires: config-values, severity: warn}
  - {name: range-overlap, condition: IPAMReady, builtin: range-overlap, requires: config-values, overruledBy: nothing}
  - {name: range-width, condition: IPAMReady, builtin: range-width, family: each, requires: config-values, overruledBy: peers}

  - {name: bridge, condition: InterfacesReady, builtin: bridge, requires: config-values}
  - {name: bridge-ports, condition: InterfacesReady, builtin: bridge-ports, overruledBy: sandbox}
  - {name: mtu, condition: InterfacesReady, builtin: mtu, requires: config-values, severity: warn}

  - {name: policy-rules, condition: RoutesReady, builtin: policy-rules, family: each, vouches: false}
  - {name: own-range-route, condition: RoutesReady, builtin: own-range-route, family: each, requires: config-values}
  - {name: peer-routes, condition: RoutesReady, builtin: peer-routes, family: each, requires: config-values}

  - {name: forwarding, condition: KernelReady, builtin: forwarding, family: each, requires: config-values}
  - {name: gateway-arp, condition: KernelReady, builtin: gateway-arp, family: IPv4, requires: config-values, overruledBy: pod}
  - {name: ipv6-enabled, condition: KernelReady, builtin: ipv6-enabled, requires: config-values, overruledBy: sandbox}
  - {name: bridge-netfilter, condition: KernelReady, builtin: bridge-netfilter, family: each, severity: warn}
  - {name: conntrack, condition: KernelReady, builtin: conntrack, overruledBy: nothing}
  - {name: neighbour-table, condition: KernelReady, builtin: neighbour-table, family: each, severity: warn}
