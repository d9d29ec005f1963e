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
  # Not every veth need be a pod's. Chained, Antrea moves each pod's route to its gateway.
  - name: pod-routes
    condition: RoutesReady
    family: each
    severity: warn
    unless: {pluginType: antrea}
    builtin: pod-routes
