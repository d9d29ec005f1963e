apiVersion: netready/v1
kind: Cases
given:
  cni: {type: forms-cni, mtu: 1400}
  links: {eth0: , wg0: , ztabc: {mtu: 1400}}
  files:
    /run/forms/ca.crt: a certificate
    /run/forms/token: "secret\n"
    /run/forms/pool: {json: {free: 3}, age: 30s}
  daemons:
    127.0.0.1:9443:
      tls: /run/forms/ca.crt
      serverName: forms.test
      token: secret
      http: {/status: {json: {state: synced, peers: [{up: true}]}}}
    /run/forms/api.sock: {grpc: {ipam: SERVING}}
  commands: {/opt/forms/check: }
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: a field has another value
    given: {daemons: {"127.0.0.1:9443": {http: {/status: {json: {state: synced, peers: [{up: false}]}}}}}}
    expect: {probes: {state: {result: fail, reason: DaemonNotReady}}, others: pass}
  - name: the token is refused
    given: {files: {/run/forms/token: stale}}
    expect: {probes: {state: {result: unknown, message: refuses the token}}}
  - name: the CA file is gone
    without: {files: /run/forms/ca.crt}
    expect: {probes: {state: {result: unknown, reason: CredentialsUnusable}}}
  - name: the certificate is self-signed
    given: {daemons: {"127.0.0.1:9443": {tls: true}}}
    expect: {ready: unknown, probes: {state: {result: unknown, message: cannot verify}}}
  - name: the certificate has another name
    given: {daemons: {"127.0.0.1:9443": {serverName: other.test}}}
    expect: {probes: {state: {result: unknown, message: cannot verify}}}
  - name: gRPC is not serving
    given: {daemons: {/run/forms/api.sock: {grpc: {ipam: NOT_SERVING}}}}
    expect: {probes: {health: fail}, others: pass}
  - name: gRPC does not know the service
    without: {daemons: /run/forms/api.sock}
    given: {daemons: {/run/forms/api.sock: {grpc: {"": SERVING}}}}
    expect: {probes: {health: {result: unknown, reason: HealthNotGiven}}}
  - name: the second alternative holds
    without: {links: wg0}
    given: {routes: 10.0.0.0/8 dev eth0}
    expect: {others: pass}
  - name: no alternative holds
    without: {links: wg0}
    expect: {probes: {either: fail}, others: pass}
  - name: what must be absent is there
    given: {links: {old0: }}
    expect: {probes: {leftover: {result: fail, reason: UnwantedPresent}}, others: pass}
  - name: the MTU is below the config's, for less than the probe's failAfter
    after: healthy
    lasting: 119s
    given: &small {links: {ztabc: {mtu: 1399}}}
    expect: {ready: true, probes: {tunnels: fail}}
  - name: the MTU is below the config's, for the probe's failAfter
    after: healthy
    lasting: 2m
    given: *small
    expect: {ready: false}
  - name: the MTU is right again, for less than recoverAfter
    after: the MTU is below the config's, for the probe's failAfter
    lasting: 1s
    expect: {ready: false, others: pass}
  - name: no link fits the pattern
    without: {links: ztabc}
    expect: {probes: {tunnels: fail}}
  - name: a file is stale
    given: {files: {/run/forms/pool: {text: free, age: 2m}}}
    expect: {probes: {fresh: {result: fail, reason: FileStale}}}
  - name: a script finds a fault
    given: {commands: {/opt/forms/check --node node-1: {exit: 1, output: no lease}}}
    expect: {probes: {script: {result: fail, message: no lease}}}
  - name: a script hangs
    given: {commands: {/opt/forms/check: {hangs: true}}}
    expect: {probes: {script: {result: unknown, reason: TimedOut}}}
  - name: a script is not there
    without: {commands: /opt/forms/check}
    expect: {probes: {script: {result: unknown, reason: CommandNotRun}}}
  - name: the operator lets a probe only warn
    without: {links: ztabc}
    given: {settings: {probes: {warnOnly: [forms/tunnels], disable: [forms/script]}}}
    expect: {ready: true, probes: {tunnels: warn, script: absent}}
