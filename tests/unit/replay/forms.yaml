apiVersion: netready/v1
kind: Profile
name: forms
match: {pluginType: forms-cni}
probes:
  - name: state
    condition: CNIPluginReady
    http:
      url: https://127.0.0.1:9443/status
      json: {state: synced, "peers[0].up": true}
      caFile: /run/forms/ca.crt
      serverName: forms.test
      tokenFile: /run/forms/token
  - {name: health, condition: CNIPluginReady, grpc: {path: /run/forms/api.sock, service: ipam}}
  - name: either
    condition: RoutesReady
    anyOf: [{link: {name: wg0}}, {route: {to: 10.0.0.0/8, link: eth0}}]
  - {name: leftover, condition: InterfacesReady, absent: {link: {name: "old*"}}}
  - name: tunnels
    condition: InterfacesReady
    failAfter: 2m
    link: {name: "zt*", minMtu: "${config.mtu}"}
  - {name: fresh, condition: IPAMReady, file: {path: /run/forms/pool, maxAge: 1m, contains: free}}
  - {name: script, condition: KernelReady, exec: {command: [/opt/forms/check, --node, "${node.name}"]}}
