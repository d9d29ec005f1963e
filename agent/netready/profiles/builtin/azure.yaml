# The plugin sets the node up only when the first pod starts, so there is little to check before that.
# Sources are in Azure/azure-container-networking.
# AKS's kubenet needs no profile.
apiVersion: netready/v1
kind: Profile
name: azure
match: {pluginType: azure-vnet}
ipam: binary
podLinks: ["azv*"]
probes:
  # In the old bridge mode a pod has no route of its own.
  - name: pod-routes
    condition: RoutesReady
    family: each
    when: {config: {mode: transparent}}
    # Chained, Antrea moves each pod's route to its gateway.
    unless: {pluginType: antrea}
    builtin: pod-routes
