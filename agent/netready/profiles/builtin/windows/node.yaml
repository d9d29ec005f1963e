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

  # The two HNS probes only warn, because they have not been tested against a real HNS. `sandboxes` only warns because
  # no trial pod can confirm its failure on Windows.
  - {name: hns, condition: CNIPluginReady, builtin: hns, severity: warn}
  - {name: hns-networks, condition: CNIPluginReady, builtin: hns-networks, severity: warn}
  - {name: sandboxes, condition: CNIPluginReady, builtin: sandboxes, severity: warn}
