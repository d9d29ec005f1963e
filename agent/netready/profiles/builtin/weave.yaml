# All pods share one subnet, so there are no routes to peers. Sources are in weaveworks/weave.
# Not seen: connections to peers. If the runtime's environment sets WEAVE_HTTP_ADDR, put weave/router in
# probes.disable.
apiVersion: netready/v1
kind: Profile
name: weave
podSelector: name=weave-net
match: {pluginType: weave-net}
# Weave's plugin runs the IPAM binary that ipam.type names. Usually none is named, and it asks the Weave router for
# addresses (plugin/net/cni.go).
ipam: binary
probes:
  # The CNI plugin calls the Weave router on this port (api/weaveapi.go). The router answers 503 until it is ready
  # (prog/weaver/http.go).
  - name: router
    condition: CNIPluginReady
    overruledBy: peers
    http: {url: &status "http://127.0.0.1:6784/status"}
  # Weave's address allocator is not "ready" while it waits for its peers or for a free range, but also before it is
  # first asked for an address. So the probe only warns.
  - name: allocator
    condition: IPAMReady
    severity: warn
    requires: router
    when: {config: {ipam.type: ""}}
    http: {url: *status, contains: "Status: ready"}
    remedy: >-
      See which peers hold the ranges, and run `weave rmpeer` for those that are gone.
      On the node, as root: `curl http://127.0.0.1:6784/status/ipam`
  # No pod can be added without Weave's bridge (net/veth.go). The bridge's address is not checked, because adding a pod
  # sets it.
  - name: bridge
    condition: InterfacesReady
    link: {name: "${config.bridge:-weave}", carrier: false}
