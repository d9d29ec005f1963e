apiVersion: netready/v1
kind: Cases
given:
  cni: {name: kube-ovn, type: kube-ovn}
  node: {addresses: 192.168.1.10}
  links:
    eth0: {addresses: 192.168.1.10/24}
    ovn0: {kind: openvswitch, addresses: 100.64.0.2/16}
  routes: default via 192.168.1.1
  daemons:
    /run/openvswitch/kube-ovn-daemon.sock: {http: {}}
    192.168.1.10:10665: {http: {/livez: 200}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the daemon has stopped
    given: {daemons: {/run/openvswitch/kube-ovn-daemon.sock: {state: stopped}}}
    expect: {ready: false, probes: {daemon: fail}}
  - name: the daemon says that it is not well
    given: {daemons: {"192.168.1.10:10665": {http: {/livez: 503}}}}
    expect: {ready: false, probes: {health: fail}}
  - name: the node's link is gone
    without: {links: ovn0}
    expect: {ready: false, probes: {node-link: fail}}
  - name: the node's link has lost its address
    given: {links: {ovn0: {addresses: []}}}
    expect: {ready: false, probes: {node-address: fail}}
