# The chart's hostMounts.daemons, by name. `runs` is a pattern for the name or images of the daemon's DaemonSet.
antrea:
  runs: antrea-agent
  path: /run/antrea
  shows: a frozen CNI server
aws-node:
  runs: aws-node\b(?!-term)|amazon-k8s-cni
  path: /run/aws-node
  shows: a frozen ipamd or network policy agent
calico:
  runs: calico[-/]node
  path: /run/calico
  shows: whether BGP sessions that have never come up are needed
cilium:
  runs: ^cilium\s|/cilium[:@]|^anetd\s
  path: /run/cilium
  shows: a full pool, and whether this mode needs forwarding, rp_filter off and a tunnel link
istio-cni:
  runs: istio-cni
  path: /run/istio-cni
  shows: whether Istio's node agent answers
kube-ovn:
  runs: kube-ovn-cni
  path: /run/openvswitch
  shows: a frozen CNI server
multus:
  runs: multus\S*-thick
  path: /run/multus
  shows: a frozen daemon
ovn-kubernetes:
  runs: ovnkube-node
  path: /run/ovn-kubernetes
  shows: a frozen CNI server
terway:
  runs: terway
  path: /run/eni
  shows: a frozen terwayd
