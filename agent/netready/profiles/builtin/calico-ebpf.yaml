# The eBPF dataplane rewrites a Service's address before any route is looked up.
apiVersion: netready/v1
kind: Profile
name: calico-ebpf
match: {pluginType: calico, linkExists: bpfin.cali}
warnOnly: [node/service-route]
