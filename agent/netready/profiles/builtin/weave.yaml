# All pods share one subnet, so there are no routes to peers. Sources are in weaveworks/weave.
# Not seen: connections to peers. If the runtime's environment sets WEAVE_HTTP_ADDR, put weave/router in
# probes.disable.
apiVersion: netready/v1
kind: Profile
name: weave
podSelector: name=weave-net
match: {pluginType: weave-net}
# With no ipam.type, as is usual, the plugin asks the router (plugin/net/cni.go).
ipam: binary
probes:
  # The address that the plugin calls (api/weaveapi.go). It says 503 until it is ready (prog/weaver/http.go).
  - name: router
    condition: CNIPluginReady
    overruledBy: peers
    http: {url: &status "http://127.0.0.1:6784/status"}
  # Otherwise it waits for its peers' consent or for a free range, or has not been asked for an address yet.
  - name: allocator
    condition: IPAMReady
    severity: warn
    requires: router
    when: {config: {ipam.type: ""}}
    http: {url: *status, contains: "Status: ready"}
    remedy: >-
      See which peers hold the ranges, and run `weave rmpeer` for those that are gone.
      On the node, as root: `curl http://127.0.0.1:6784/status/ipam`
  # An ADD fails without it (net/veth.go). It gives the bridge its address, so that is not judged.
  - name: bridge
    condition: InterfacesReady
    link: {name: "${config.bridge:-weave}", carrier: false}
