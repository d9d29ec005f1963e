# Pods have VPC addresses, so there are no routes to peers. Sources are in aws/amazon-vpc-cni-k8s.
# Not seen: the pool, if introspection is off or its answer is over 256 KiB; free addresses that are cooling down; a
# leaked rule to a table that another interface has taken; pods whose links are not named `eni*`.
apiVersion: netready/v1
kind: Profile
name: aws-vpc
podSelector: k8s-app=aws-node
match: {pluginType: aws-cni}
podLinks: ["eni*"]
probes:
  # Every ADD calls ipamd: on the port up to 1.22, then on the socket (cmd/routed-eni-cni-plugin/cni.go).
  - name: ipamd
    condition: CNIPluginReady
    socket: {path: /var/run/aws-node/ipamd.sock, port: 50051, hostNetwork: true, grpc: true}
  # This takes the lock that every ADD takes, and needs no mount. It can be off (pkg/ipamd/introspect.go).
  - name: introspection
    condition: CNIPluginReady
    requires: ipamd
    overruledBy: sandbox
    http: {url: &enis "http://127.0.0.1:61679/v1/enis", ifNeverSeen: skip}
  # While NETWORK_POLICY_ENFORCING_MODE is set, as it is by default, every ADD ends by calling the network
  # policy agent: on the port, and from 1.20.4 at the latest on the socket (cmd/routed-eni-cni-plugin/cni.go).
  - name: policy-agent
    condition: CNIPluginReady
    overruledBy: sandbox
    socket: {path: /var/run/aws-node/npa.sock, port: 50052, hostNetwork: true, grpc: true, ifNeverSeen: warn}
    remedy: See whether the container aws-eks-nodeagent of this node's aws-node pod is running, and read its log.

  # ipamd always tries to hold an address (pkg/ipamd/ipamd.go). Newer versions answer by network card
  # (pkg/ipamd/introspect.go). These share one request, and are skipped if the endpoint is off.
  - name: pool
    condition: IPAMReady
    family: IPv4
    requires: ipamd
    http: {url: *enis, below: [0, TotalIPs|0.TotalIPs]}
    reason: AddressesExhausted
    remedy: &grow >-
      See whether the subnet has free addresses, and read ipamd's log for errors from EC2.
      On the node, as root: `grep -i error /var/log/aws-routed-eni/ipamd.log | tail`
  # A pool is often full for a moment, until ipamd has added to it.
  - name: free-addresses
    condition: IPAMReady
    family: IPv4
    severity: warn
    requires: pool
    http: {url: *enis, below: [AssignedIPs|0.AssignedIPs, TotalIPs|0.TotalIPs]}
    reason: AddressesLow
    remedy: *grow
  # ipamd tries every 5 seconds, and attaching an interface takes some more (pkg/ipamd/ipamd.go).
  - name: pool-growth
    condition: IPAMReady
    family: IPv4
    requires: pool
    ipamdPool: {growsWithin: 1m}
    remedy: >-
      See whether the subnet has free addresses, and read ipamd's log for errors from EC2.
      On the node, as root: `grep -i error /var/log/aws-routed-eni/ipamd.log | tail`
      If the instance can take no more, lower the kubelet's maxPods or turn prefix delegation on.

  # A new pod gets its own route and rules, but shares its interface's table
  # (cmd/routed-eni-cni-plugin/driver/driver.go).
  - name: pod-routes
    condition: RoutesReady
    family: each
    severity: warn
    # Chained, Antrea moves each pod's route to its gateway.
    unless: {pluginType: antrea}
    builtin: pod-routes
  - {name: pod-rules, condition: RoutesReady, family: each, builtin: pod-rules}
  # A trial pod may get its address from another interface.
  - {name: interface-tables, condition: RoutesReady, family: IPv4, builtin: source-tables, overruledBy: nothing}
  # Left out with external SNAT and no NodePort support (pkg/networkutils/network.go).
  - {name: host-rule, condition: RoutesReady, family: IPv4, severity: warn, rule: {priority: 1024, table: main}}
