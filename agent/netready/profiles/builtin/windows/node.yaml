# The probes that every Windows node gets, whatever its CNI. Those that Linux has too keep their names.
apiVersion: netready/v1
kind: Profile
name: node
probes:
  - {name: address, condition: HostNetworkReady, builtin: node-address, family: each}
  - {name: api-server-route, condition: HostNetworkReady, builtin: api-server-route}

  - {name: config, condition: CNIConfigReady, builtin: config}
  - {name: runtime-config, condition: CNIConfigReady, builtin: runtime-config, requires: config, severity: warn}
  - {name: config-values, condition: CNIConfigReady, builtin: config-values, requires: config}
  - {name: required-plugins, condition: CNIConfigReady, builtin: required-plugins, requires: config}
  - {name: binaries, condition: CNIConfigReady, builtin: binaries, requires: config}

  # These only warn. The first two have met no real HNS, and no trial pod can confirm the third.
  - {name: hns, condition: CNIPluginReady, builtin: hns, severity: warn}
  - {name: hns-networks, condition: CNIPluginReady, builtin: hns-networks, severity: warn}
  - {name: sandboxes, condition: CNIPluginReady, builtin: sandboxes, severity: warn}
