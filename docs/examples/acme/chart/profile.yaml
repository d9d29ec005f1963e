apiVersion: netready/v1
kind: Profile
name: acme
version: 1.4.2
docs: https://acme.example/docs/netready
match: {pluginType: acme-cni}
podSelector: app=acme-node
probes:
  - name: daemon
    condition: CNIPluginReady
    http:
      url: "http://127.0.0.1:${config.healthPort:-9000}/status"
      json: {state: synced}
  - name: tunnel
    condition: InterfacesReady
    link: {name: acme0, minMtu: "${config.mtu:-1450}"}
    remedy: Restart the acme-node pod on ${node.name}.
  - name: cluster-route
    condition: RoutesReady
    requires: tunnel
    route: {to: "${config.clusterCIDR}", link: acme0}
  - name: old-tunnel
    condition: InterfacesReady
    severity: warn
    absent: {link: {name: "acme-v1*"}}
    remedy: Delete the link that Acme 1.0 left behind.
