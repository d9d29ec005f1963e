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
  # The CNI plugin calls ipamd for every new pod: on the TCP port up to release 1.22, and on the unix socket after that
  # (cmd/routed-eni-cni-plugin/cni.go).
  - name: ipamd
    condition: CNIPluginReady
    socket: {path: /var/run/aws-node/ipamd.sock, port: 50051, hostNetwork: true, grpc: true}
  # ipamd's introspection endpoint takes the same lock as a new pod's request, so it shows a deadlock, and it needs no
  # mount. It can be turned off (pkg/ipamd/introspect.go).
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

  # ipamd always tries to hold at least one address, so an empty pool is a fault (pkg/ipamd/ipamd.go). Newer versions
  # answer with a pool for each network card (pkg/ipamd/introspect.go). The pool probes share one request, and are
  # skipped if introspection is off.
  - name: pool
    condition: IPAMReady
    family: IPv4
    requires: ipamd
    http: {url: *enis, below: [0, TotalIPs|0.TotalIPs]}
    reason: AddressesExhausted
    remedy: &grow >-
      See whether the subnet has free addresses, and read ipamd's log for errors from EC2.
      On the node, as root: `grep -i error /var/log/aws-routed-eni/ipamd.log | tail`
  # ipamd's pool is often used up for a moment before ipamd adds addresses, so that only warns.
  - name: free-addresses
    condition: IPAMReady
    family: IPv4
    severity: warn
    requires: pool
    http: {url: *enis, below: [AssignedIPs|0.AssignedIPs, TotalIPs|0.TotalIPs]}
    reason: AddressesLow
    remedy: *grow
  # ipamd tries to grow its pool every 5 seconds, and attaching an ENI takes some seconds more, so a pool that stays
  # full for a minute cannot grow (pkg/ipamd/ipamd.go).
  - name: pool-growth
    condition: IPAMReady
    family: IPv4
    requires: pool
    ipamdPool: {growsWithin: 1m}
    remedy: >-
      See whether the subnet has free addresses, and read ipamd's log for errors from EC2.
      On the node, as root: `grep -i error /var/log/aws-routed-eni/ipamd.log | tail`
      If the instance can take no more, lower the kubelet's maxPods or turn prefix delegation on.

  # A new pod gets its own route and policy rules, so the loss of a running pod's only warns. It shares its ENI's
  # routing table with other pods, so an empty table fails (cmd/routed-eni-cni-plugin/driver/driver.go).
  - name: pod-routes
    condition: RoutesReady
    family: each
    severity: warn
    # When Antrea is chained, it moves each pod's route to antrea-gw0.
    unless: {pluginType: antrea}
    builtin: pod-routes
  - {name: pod-rules, condition: RoutesReady, family: each, builtin: pod-rules}
  # A working trial pod does not overrule an empty ENI routing table, because its address may be on another ENI.
  - {name: interface-tables, condition: RoutesReady, family: IPv4, builtin: source-tables, overruledBy: nothing}
  # The CNI adds no rule at priority 1024 if SNAT is external and NodePort support is off, so a missing rule only warns
  # (pkg/networkutils/network.go).
  - {name: host-rule, condition: RoutesReady, family: IPv4, severity: warn, rule: {priority: 1024, table: main}}
