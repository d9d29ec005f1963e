apiVersion: netready/v1
kind: Cases
given:
  cni: {type: azure-vnet, ipam: {type: azure-vnet-ipam}}
  files: {/var/lib/calico/nodename: node-1}
  daemons: {"127.0.0.1:9099": {http: {/readiness: 200}}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: Calico was removed long ago
    without: {daemons: "127.0.0.1:9099"}
    expect: {ready: true, probes: {felix: skipped}}
  - name: Felix has gone
    after: healthy
    without: {daemons: "127.0.0.1:9099"}
    expect: {ready: false, probes: {felix: {result: fail, remedy: spec.nodeName=node-1}}}
  - name: no Calico
    without: {files: /var/lib/calico}
    expect: {applies: false}
