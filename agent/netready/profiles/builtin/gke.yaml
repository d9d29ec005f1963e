# GKE uses ptp or a plugin of its own, with host-local, which the profile `node` covers. The VPC routes
# between nodes (GoogleCloudPlatform/netd: netd.yaml).
# Not seen: the cloud's routes, the addresses of the metis IPAM, and what else the gke plugin needs, as its source is
# not public.
apiVersion: netready/v1
kind: Profile
name: gke
match:
  - {pluginType: ptp, networkName: [gke-pod-network, k8s-pod-network]}
  - {pluginType: gke}
podLinks: ["veth*", "gke*"]
probes:
  # An unrouted veth only warns, as it may not be a pod's. When Antrea is chained, it moves each pod's route to
  # antrea-gw0.
  - name: pod-routes
    condition: RoutesReady
    family: each
    severity: warn
    unless: {pluginType: antrea}
    builtin: pod-routes
