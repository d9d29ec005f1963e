# The plugin asks Azure's CNS daemon for addresses itself, so the IPAM type azure-cns needs no binary
# (Azure/azure-container-networking: cni/network/network.go).
# Not seen: CNS's pool.
apiVersion: netready/v1
kind: Profile
name: azure-cns
podSelector: k8s-app=azure-cns
match: {pluginType: azure-vnet, config: {ipam.type: azure-cns}}
ipam: internal
probes:
  # The CNI plugin calls CNS on localhost:10090, unless its config gives another `cnsurl` (cns/client/client.go).
  - name: cns
    condition: CNIPluginReady
    when: &usual {config: {cnsurl: ["", "http://localhost:10090"]}}
    socket: {port: 10090}
  # CNS's API server has no health route, but a 404 shows that it runs (cns/restserver/restserver.go).
  - name: cns-api
    condition: CNIPluginReady
    requires: cns
    when: *usual
    http: {url: "http://127.0.0.1:10090/", status: [200, 404]}
  # /readyz answers 500 until CNS has fully started (cns/service/main.go). Azure's manifests serve it on port 10092, and
  # the default is 9090 (cns/configuration/configuration.go). /healthz is not used, because it can depend on the
  # Kubernetes API server, which a new pod's network does not.
  - name: ready
    condition: CNIPluginReady
    overruledBy: sandbox
    http: {url: "http://127.0.0.1:10092/readyz", ifNeverSeen: skip}
  - name: ready-default-port
    condition: CNIPluginReady
    overruledBy: sandbox
    http: {url: "http://127.0.0.1:9090/readyz", ifNeverSeen: skip}
