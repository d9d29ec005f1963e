apiVersion: netready/v1
kind: Profile
name: acme
match: {pluginType: acme-cni}
probes:
  - name: daemon
    condition: CNIPluginReady
    http: {url: "http://127.0.0.1:${config.healthPort:-9000}/ready"}
  - name: tunnel
    condition: InterfacesReady
    link: {name: acme0}
    remedy: Restart the acme-node pod on this node.
  - name: cluster-route
    condition: RoutesReady
    requires: tunnel
    route: {to: "${config.clusterCIDR}", link: acme0}
