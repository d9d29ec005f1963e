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
  # The address that the plugin calls unless the config gives another (cns/client/client.go).
  - name: cns
    condition: CNIPluginReady
    when: &usual {config: {cnsurl: ["", "http://localhost:10090"]}}
    socket: {port: 10090}
  # That server has no health route, but its 404 shows that it runs (cns/restserver/restserver.go).
  - name: cns-api
    condition: CNIPluginReady
    requires: cns
    when: *usual
    http: {url: "http://127.0.0.1:10090/", status: [200, 404]}
  # 500 until CNS has started in full (cns/service/main.go). Its manifests put that on 10092, and the default is
  # 9090 (cns/configuration/configuration.go). /healthz can depend on the API server, which an ADD does not.
  - name: ready
    condition: CNIPluginReady
    overruledBy: sandbox
    http: {url: "http://127.0.0.1:10092/readyz", ifNeverSeen: skip}
  - name: ready-default-port
    condition: CNIPluginReady
    overruledBy: sandbox
    http: {url: "http://127.0.0.1:9090/readyz", ifNeverSeen: skip}
