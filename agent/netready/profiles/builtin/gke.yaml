# ptp, or GKE's own plugin in its place, with host-local, which the node's own probes cover. The VPC routes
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
