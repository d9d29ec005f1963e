# The plugin asks CNS for addresses itself: azure-cns names no binary.
apiVersion: netready/v1
kind: Profile
name: azure-cns
match: {pluginType: azure-vnet, config: {ipam.type: azure-cns}}
ipam: internal
