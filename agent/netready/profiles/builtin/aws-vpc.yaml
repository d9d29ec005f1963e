# Pods have VPC addresses, so there are no routes to peers. Sources are in aws/amazon-vpc-cni-k8s.
apiVersion: netready/v1
kind: Profile
name: aws-vpc
match: {pluginType: aws-cni}
podLinks: ["eni*"]
probes:
  # Every ADD calls ipamd: on the port up to 1.22, then on the socket (cmd/routed-eni-cni-plugin/cni.go).
  - name: ipamd
    condition: CNIPluginReady
    socket: {path: /var/run/aws-node/ipamd.sock, port: 50051, hostNetwork: true}
  # ipamd always tries to hold an address (pkg/ipamd/ipamd.go). Newer versions answer by network card
  # (pkg/ipamd/introspect.go). Both probes share one request, and are skipped if the endpoint is off.
  - name: pool
    condition: IPAMReady
    family: IPv4
    requires: ipamd
    http: {url: &enis "http://127.0.0.1:61679/v1/enis", below: [0, TotalIPs|0.TotalIPs]}
    reason: AddressesExhausted
    remedy: &grow See whether the subnet has free addresses, and read ipamd's log for errors from EC2.
  # A pool is often full for a moment, until ipamd has added to it.
  - name: free-addresses
    condition: IPAMReady
    family: IPv4
    severity: warn
    requires: pool
    http: {url: *enis, below: [AssignedIPs|0.AssignedIPs, TotalIPs|0.TotalIPs]}
    reason: AddressesLow
    remedy: *grow

  # A new pod gets its own route and rules, but shares its interface's table
  # (cmd/routed-eni-cni-plugin/driver/driver.go).
  - {name: pod-routes, condition: RoutesReady, family: each, severity: warn, builtin: pod-routes}
  - {name: pod-rules, condition: RoutesReady, family: each, builtin: pod-rules}
  - {name: interface-tables, condition: RoutesReady, family: IPv4, builtin: source-tables, overruledBy: nothing}
  # Left out with external SNAT and no NodePort support (pkg/networkutils/network.go).
  - {name: host-rule, condition: RoutesReady, family: IPv4, severity: warn, rule: {priority: 1024, table: main}}
