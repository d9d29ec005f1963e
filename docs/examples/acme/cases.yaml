# netready test chart/profile.yaml cases.yaml
apiVersion: netready/v1
kind: Cases
given:
  cni: {type: acme-cni, clusterCIDR: 10.244.0.0/16}
  links:
    eth0: {addresses: 192.168.1.10/24}
    acme0: {kind: vxlan, mtu: 1450}
  routes:
    - default via 192.168.1.1
    - 10.244.0.0/16 dev acme0
  daemons:
    127.0.0.1:9000: {http: {/status: {json: {state: synced}}}}
cases:
  - name: healthy
    expect: {applies: true, ready: true, others: pass}

  - name: another CNI
    given: {cni: {type: ptp}}
    expect: {applies: false}

  - name: the daemon is still syncing
    given:
      daemons:
        127.0.0.1:9000: {http: {/status: {json: {state: syncing}}}}
    expect:
      probes: {daemon: {result: fail, reason: DaemonNotReady}}
      ready: false

  - name: the daemon is away for an upgrade
    after: healthy
    lasting: 30s
    without: {daemons: "127.0.0.1:9000"}
    expect:
      probes: {daemon: fail}
      ready: true

  - name: the tunnel is gone
    without: {links: acme0}
    expect:
      probes:
        tunnel: {result: fail, remedy: on node-1}
        cluster-route: unknown
      conditions: {InterfacesReady: false}

  - name: the tunnel is too small for the config
    given: {cni: {type: acme-cni, clusterCIDR: 10.244.0.0/16, mtu: 8950}}
    expect:
      probes: {tunnel: fail}

  - name: the route is gone
    without: {routes: 10.244.0.0/16}
    expect:
      probes: {cluster-route: {result: fail, reason: RouteMissing}}
      others: pass

  - name: a leftover link only warns
    given: {links: {acme-v1-tun: {}}}
    expect:
      probes: {old-tunnel: warn}
      ready: true
