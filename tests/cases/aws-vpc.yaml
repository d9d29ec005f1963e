apiVersion: netready/v1
kind: Cases
given:
  cni: {name: aws-cni, type: aws-cni}
  node: {addresses: 192.168.1.10}
  links:
    eth0: {addresses: 192.168.1.10/24}
    eth1: {addresses: 192.168.1.20/24}
    eni1234: {kind: veth}
  routes:
    - default via 192.168.1.1 dev eth0
    - 192.168.1.21 dev eni1234 scope link
    - default via 192.168.1.1 dev eth1 table 2
  rules: |
    512:	from all to 192.168.1.21 lookup main
    1024:	from all fwmark 0x80/0x80 lookup main
    1536:	from 192.168.1.21 lookup 2
  daemons:
    127.0.0.1:50051: {grpc: {}}
    127.0.0.1:50052: {grpc: {}}
    127.0.0.1:61679: {http: {/v1/enis: {json: {TotalIPs: 10, AssignedIPs: 1}}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: ipamd has moved to its socket
    without: {daemons: "127.0.0.1:50051"}
    given: {daemons: {/var/run/aws-node/ipamd.sock: {grpc: {}}}}
    expect: {ready: true, others: pass}
  - name: ipamd has gone
    without: {daemons: "127.0.0.1:50051"}
    expect: {ready: false, probes: {ipamd: fail}}
  - name: ipamd hangs on its lock
    after: healthy
    given: {daemons: {"127.0.0.1:61679": {state: frozen}}}
    expect: {ready: false, probes: {introspection: fail}}
  - name: the policy agent has gone
    after: healthy
    without: {daemons: "127.0.0.1:50052"}
    expect: {ready: false, probes: {policy-agent: fail}}
  - name: the subnet has no address left
    given: {daemons: {"127.0.0.1:61679": {http: {/v1/enis: {json: {TotalIPs: 0, AssignedIPs: 0}}}}}}
    expect: {ready: false, probes: {pool: {result: fail, reason: AddressesExhausted}}}
  - name: the pool has long been full
    given:
      daemons:
        127.0.0.1:61679:
          http:
            /v1/enis:
              json:
                TotalIPs: 1
                AssignedIPs: 1
                ENIs:
                  eni-1:
                    AvailableIPv4Cidrs:
                      192.168.1.21/32: {IPAddresses: {192.168.1.21: {AssignedTime: "2024-01-01T00:00:00Z"}}}
    expect: {ready: false, probes: {free-addresses: warn, pool-growth: fail}}
  - name: a pod has lost its route
    without: {routes: 192.168.1.21}
    expect: {ready: true, probes: {pod-routes: warn}}
  - name: an interface's table is empty
    without: {routes: default table 2}
    expect: {ready: false, probes: {interface-tables: fail}}
  - name: a network manager has removed the rules
    without: {rules: [to 192.168.1.21 lookup main, fwmark 0x80/0x80 lookup main]}
    expect: {probes: {pod-rules: warn, host-rule: warn}}
