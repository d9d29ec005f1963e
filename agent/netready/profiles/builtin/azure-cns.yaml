# The plugin asks CNS for addresses itself: azure-cns names no binary
# (Azure/azure-container-networking: cni/network/network.go).
apiVersion: netready/v1
kind: Profile
name: azure-cns
match: {pluginType: azure-vnet, config: {ipam.type: azure-cns}}
ipam: internal
probes:
  # The address that the plugin calls unless the config gives another (cns/client/client.go).
  - name: cns
    condition: CNIPluginReady
    when: {config: {cnsurl: ["", "http://localhost:10090"]}}
    socket: {port: 10090}
