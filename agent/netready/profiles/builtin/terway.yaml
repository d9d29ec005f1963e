# Pods have VPC addresses, so there are no routes to peers. Sources are in AliyunContainerService/terway.
# Not seen: the pool, the interfaces' tables, and a frozen terwayd unless its socket is mounted.
apiVersion: netready/v1
kind: Profile
name: terway
podSelector: app in (terway,terway-eniip)
match: {pluginType: terway}
# terwayd hands out the pods' addresses, so the host needs no IPAM binary.
ipam: internal
podLinks: ["cali*"]
# Terway may chain its own Cilium, whose health port is not the usual one (cmd/terway-cli/policy.go).
disable: [cilium/health]
probes:
  # Every ADD calls terwayd (plugin/terway/cni.go), which listens before it can serve (daemon/server.go).
  - name: daemon
    condition: CNIPluginReady
    socket: {path: /var/run/eni/eni.socket, hostNetwork: true, grpc: true}
