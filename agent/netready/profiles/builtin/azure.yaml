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
  # Only transparent mode gives each pod a route of its own. The older bridge mode does not.
  - name: pod-routes
    condition: RoutesReady
    family: each
    when: {config: {mode: transparent}}
    # When Antrea is chained, it moves each pod's route to antrea-gw0.
    unless: {pluginType: antrea}
    builtin: pod-routes
