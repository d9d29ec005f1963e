apiVersion: netready/v1
kind: Cases
given:
  cni:
    plugins: [{type: other-cni}, {type: linkerd-cni, kubernetes: {kubeconfig: /etc/cni/net.d/ZZZ-linkerd-cni-kubeconfig}}]
  files: {/etc/cni/net.d/ZZZ-linkerd-cni-kubeconfig: {token: valid}}
cases:
  - name: healthy
    expect: {ready: true, others: pass}
  - name: the token has expired
    given: {files: {/etc/cni/net.d/ZZZ-linkerd-cni-kubeconfig: {token: expired}}}
    expect: {ready: false, probes: {token: {result: fail, reason: TokenExpired}}}
